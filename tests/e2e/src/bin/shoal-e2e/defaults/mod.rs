//! Under default settings nothing is lost, nothing leaks to another tenant, and a database that is down says so.

mod archives;
mod charts;
mod clients;
mod disks;
mod postgresql;
mod valkey;
mod volumes;
