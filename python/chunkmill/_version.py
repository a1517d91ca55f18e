# The binary refuses a package of another version, so the tests fail if this falls behind Cargo.toml.
__version__ = "0.1.0"
