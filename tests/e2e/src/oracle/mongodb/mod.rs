//! The oracle for MongoDB.
