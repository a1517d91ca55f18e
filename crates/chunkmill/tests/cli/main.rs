//! Tests of the binary, and of the library as users import it.

mod append;
mod binary;
mod broken;
mod cluster;
mod dialects;
mod each;
mod fake_s3;
mod files;
mod flow_examples;
mod formats;
mod harness;
mod load;
mod load_faults;
mod manual;
mod memory;
mod partitions;
mod publishing;
mod run;
mod running;
mod s3;
mod shards;
mod sql;
mod stats;
mod surprises;
mod values;
mod versions;
