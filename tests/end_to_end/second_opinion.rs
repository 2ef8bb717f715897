//! A reviewer reads each fix before the gate.
