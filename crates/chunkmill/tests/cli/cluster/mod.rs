//! Clusters of real processes, and object storage, all on loopback.

mod access;
mod analysis;
mod faults;
mod loaders;
mod object_server;
mod object_storage;
mod queries;
mod rig;
mod writing;
