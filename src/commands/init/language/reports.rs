//! For each test runner, the shell text with which it writes JUnit XML to `CORDON_TEST_REPORT`.
//!
//! Every command here keeps the runner's usual output and its exit status.

/// The option for pytest.
pub const PYTEST: &str = r#"--junitxml="$CORDON_TEST_REPORT""#;

/// The options for Vitest. Naming one reporter turns off the default one, so both are named.
pub const VITEST: &str =
    r#"--reporter=default --reporter=junit --outputFile.junit="$CORDON_TEST_REPORT""#;

/// The variable for Node's own runner, which reads no option that comes after a file's name.
pub const NODE: &str = "NODE_OPTIONS=\"$NODE_OPTIONS \
                        --test-reporter=spec --test-reporter-destination=stdout \
                        --test-reporter=junit --test-reporter-destination=$CORDON_TEST_REPORT\"";

/// The command that runs Go's tests with the version of gotestsum that `go.mod` names.
pub const GOTESTSUM: &str =
    r#"go run gotest.tools/gotestsum --junitfile="$CORDON_TEST_REPORT" -- ./..."#;

/// Returns the command that runs nextest, with `scope` among its options.
///
/// Nextest takes the report's path only from a profile, so the command writes one first.
pub fn nextest(scope: &str) -> String {
    let profile = r#"echo "profile.cordon.junit.path = \"$CORDON_TEST_REPORT\"""#;
    let file = "$CORDON_TEST_REPORT.toml";
    format!(
        "{profile} >\"{file}\" && cargo nextest run{scope} --no-fail-fast --profile cordon \
         --tool-config-file \"cordon:{file}\""
    )
}

/// Returns a command that runs `tests`, and then joins the reports in each such `directory`.
///
/// If the build fails before any test has run, the command leaves no report.
pub fn joined(tests: &str, directory: &str) -> String {
    let report = r#""$CORDON_TEST_REPORT""#;
    format!(
        "{tests}; status=$?; find . -path \"*/{directory}/TEST-*.xml\" -exec cat {{}} + >{report}; \
         test -s {report} || rm {report}; exit $status"
    )
}
