//! Visiting the members of one object or array, without looking inside them.

use crate::index::Span;

/// A block of JSON text and its tokens.
#[derive(Clone, Copy)]
pub(crate) struct Tokens<'a> {
    pub text: &'a [u8],
    pub positions: &'a [u32],
    pub closers: &'a [u32],
}

/// The punctuation near this position is not JSON.
pub(crate) struct Malformed(pub usize);

impl Tokens<'_> {
    /// Calls `visit` with each key, as written with its quotes, and its value.
    #[inline(always)]
    pub fn members(self, object: Span, mut visit: impl FnMut(Span, Span)) -> Result<(), Malformed> {
        let mut before = object.mark as usize;
        loop {
            let (colon, byte) = self.token(before + 1)?;
            let key = self.trimmed(self.positions[before] as usize + 1, colon, 0);
            if byte != b':' || key.start == key.end {
                let is_empty = byte == b'}' && key.start == key.end && before == object.mark as usize;
                return if is_empty { Ok(()) } else { Err(Malformed(colon)) };
            }
            let (value, after) = self.value(before + 1)?;
            if value.start == value.end {
                return Err(Malformed(colon));
            }
            visit(key, value);
            match self.token(after)? {
                (_, b',') => before = after,
                (_, b'}') => return Ok(()),
                (at, _) => return Err(Malformed(at)),
            }
        }
    }

    #[inline(always)]
    pub fn items(self, array: Span, mut visit: impl FnMut(Span)) -> Result<(), Malformed> {
        let mut before = array.mark as usize;
        loop {
            let (value, after) = self.value(before)?;
            let (at, byte) = self.token(after)?;
            if value.start == value.end {
                return if byte == b']' && before == array.mark as usize {
                    Ok(())
                } else {
                    Err(Malformed(at))
                };
            }
            visit(value);
            match byte {
                b',' => before = after,
                b']' => return Ok(()),
                _ => return Err(Malformed(at)),
            }
        }
    }

    /// The value that follows token `before`, and the token after it.
    #[inline(always)]
    fn value(self, before: usize) -> Result<(Span, usize), Malformed> {
        let start = self.positions[before] as usize + 1;
        let (at, byte) = self.token(before + 1)?;
        if byte | 0x20 != b'{' {
            return Ok((self.trimmed(start, at, 0), before + 1));
        }
        let closer = self.closers[before + 1] as usize;
        let value = self.trimmed(start, self.token(closer + 1)?.0, before + 1);
        if value.start as usize != at || value.end != self.positions[closer] + 1 {
            return Err(Malformed(at));
        }
        Ok((value, closer + 1))
    }

    #[inline(always)]
    fn token(self, index: usize) -> Result<(usize, u8), Malformed> {
        match self.positions.get(index) {
            Some(&at) => Ok((at as usize, self.text[at as usize])),
            None => Err(Malformed(self.text.len() - 1)),
        }
    }

    #[inline(always)]
    fn trimmed(self, mut start: usize, mut end: usize, mark: usize) -> Span {
        // Both ends lie between tokens, which stop the loops.
        while self.text[start] <= b' ' && start < end {
            start += 1;
        }
        while self.text[end - 1] <= b' ' && start < end {
            end -= 1;
        }
        Span::new(start, end, mark)
    }
}
