//! Tests of the binary, and of the library as users import it.

mod binary;
mod broken;
mod cluster;
mod dialects;
mod each;
mod files;
mod flow_examples;
mod harness;
mod load;
mod load_faults;
mod manual;
mod memory;
mod partitions;
mod run;
mod running;
mod shards;
mod sql;
mod stats;
mod surprises;
mod values;
