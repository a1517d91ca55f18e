//! Object storage that speaks S3, set up by the usual `AWS_` variables.

mod client;
mod keys;
mod list;
mod location;
mod object;
mod requests;
mod transport;

pub use keys::is_folder_marker;
pub use list::list;
pub use location::Location;
pub use object::{get_ranges, input};
pub use requests::{Pending, explain, wait};
