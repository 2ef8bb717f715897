//! Real projects work with the config that `init` suggests.
