//! The sandbox is a machine that tools recognise.
