//! How the binary is linked.

/// It listens on ports, so its own code must be placed at random.
#[cfg(target_os = "linux")]
#[test]
fn it_is_position_independent() {
    use std::io::Read;

    const ET_DYN: u16 = 3;
    let mut header = [0; 18];
    std::fs::File::open(crate::harness::binary()).unwrap().read_exact(&mut header).unwrap();
    assert_eq!(&header[..4], b"\x7fELF");
    assert_eq!(u16::from_ne_bytes([header[16], header[17]]), ET_DYN);
}
