//! A restore, an import or an upgrade gives back exactly what was there, or says that it cannot.

mod archives;
mod damage;
mod last_release;
mod mongodb;
mod postgresql;
mod replay;
mod valkey;
