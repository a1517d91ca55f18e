//! Tests of the binary, and of the library as users import it.

mod each;
mod files;
mod flow_examples;
mod harness;
mod run;
mod running;
mod manual;
mod broken;
mod dialects;
mod sql;
mod surprises;
mod values;
