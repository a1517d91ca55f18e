//! Tests of the binary, and of the library as users import it.

mod cluster;
mod each;
mod files;
mod flow_examples;
mod harness;
mod run;
mod running;
mod manual;
mod partitions;
mod broken;
mod dialects;
mod sql;
mod surprises;
mod values;
mod load;
mod load_faults;
mod shards;
mod stats;
mod memory;
