//! Tests how JUnit XML is read.

use crate::domain::proof::report::{Report, Status};

#[test]
fn each_test_gets_its_status_also_from_several_documents() {
    let xml = "\u{feff}<?xml version=\"1.0\"?>\r\n<testsuites><testsuite>\
        <testcase classname='a' name='b &amp; c'/>\
        <testcase name='d'><failure message='no'><![CDATA[<error/>]]></failure></testcase>\
        <testcase name='e'><error/></testcase>\
        <testcase name='g'><failure message='ImportError: h'/></testcase></testsuite></testsuites>\n\
        <?xml version=\"1.0\"?><testsuite><testcase name='f (line 7)'><skipped/></testcase>\
        <testcase classname='pkg' name='TestMain'><failure/></testcase></testsuite>";
    let report = Report::parse(xml.as_bytes());
    let tests = report.tests().unwrap();

    assert_eq!(tests.with(&[Status::Passed]), ["a::b & c"]);
    assert_eq!(tests.with(&[Status::Failed]), ["d"]);
    assert_eq!(tests.with(&[Status::Errored]), ["e", "g", "pkg::TestMain"]);
    assert_eq!(tests.with(&[Status::Skipped]), ["f"]);
}

#[test]
fn a_bad_report_is_refused_in_cordons_own_words() {
    let many: String = (0..200_001)
        .map(|n| format!("<testcase name='{n}'/>"))
        .collect();
    for (xml, fault) in [
        ("", "has no `testsuite`"),
        ("{\"json\": 1}", "has no `testsuite`"),
        ("<testsuite><testcase name='a'/>", "ends in the middle"),
        ("<testsuite></other>", "not well-formed"),
        ("</testsuite>", "not well-formed"),
        (
            "<testsuite><testcase name='&x;'/></testsuite>",
            "not well-formed",
        ),
        (
            "<!DOCTYPE a [<!ENTITY x SYSTEM 'a'>]><testsuite/>",
            "DOCTYPE",
        ),
        (&"<a>".repeat(100), "nested more than"),
        (
            &format!("<testsuite>{many}</testsuite>"),
            "more than 200000 tests",
        ),
    ] {
        let Report::Bad(found) = Report::parse(xml.as_bytes()) else {
            panic!("{xml:.80} was read");
        };
        assert!(found.contains(fault), "{xml:.80}: {found}");
    }
}
