//! Regression tests. Each one fails without the fix for its defect.
