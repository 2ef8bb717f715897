//! A host or an engine that cannot work is refused, with the remedy.
