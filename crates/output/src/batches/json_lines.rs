//! JSON Lines rows.

use super::json::key;
use super::{Cells, Result};

/// Writes rows as objects.
pub(crate) struct JsonLines {
    /// Each column's key, after a comma unless it is the first.
    keys: Vec<Vec<u8>>,
}

impl JsonLines {
    pub(crate) fn new(names: &[String]) -> Self {
        let mut keys: Vec<_> = names.iter().map(|name| key(name)).collect();
        keys.iter_mut().skip(1).for_each(|key| key.insert(0, b','));
        Self { keys }
    }

    #[inline]
    pub(crate) fn write_row(&self, columns: &[Cells], row: usize, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'{');
        for (key, cells) in self.keys.iter().zip(columns) {
            out.extend_from_slice(key);
            cells.write_json(row, out)?;
        }
        out.extend_from_slice(b"}\n");
        Ok(())
    }
}
