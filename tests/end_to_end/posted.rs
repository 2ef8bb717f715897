//! Text arrives on the forge as it was written.
