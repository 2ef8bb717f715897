//! Checks that the cluster stored the pod that Cordon asked for.
//!
//! Admission can change a pod in any way. A difference is allowed only if it is known to be
//! harmless, so a field that is newer than Cordon is refused too.

use std::collections::BTreeSet;

use serde_json::Value;

/// The fields that say only where and when a pod runs, or how its node gets and reports on it.
/// A `*` stands for any container.
const FREE_TO_CHANGE: [&str; 21] = [
    "affinity",
    "imagePullSecrets",
    "nodeName",
    "nodeSelector",
    "overhead",
    "preemptionPolicy",
    "priority",
    "priorityClassName",
    "schedulerName",
    "schedulingGates",
    "serviceAccount",
    "serviceAccountName",
    "terminationGracePeriodSeconds",
    "tolerations",
    "topologySpreadConstraints",
    "securityContext.fsGroup",
    "securityContext.fsGroupChangePolicy",
    "*.imagePullPolicy",
    "*.resizePolicy",
    "*.resources.requests",
    "*.resources.limits.ephemeral-storage",
];

/// What may be added where nothing was asked for. Each is a default, or is stricter than that.
const HARMLESS_ADDITIONS: [(&str, &str); 10] = [
    ("hostUsers", "false"),
    ("securityContext.appArmorProfile", RUNTIME_DEFAULT),
    ("securityContext.supplementalGroupsPolicy", r#""Strict""#),
    ("shareProcessNamespace", "false"),
    ("*.securityContext.appArmorProfile", RUNTIME_DEFAULT),
    ("*.securityContext.privileged", "false"),
    ("*.securityContext.procMount", r#""Default""#),
    ("*.securityContext.runAsNonRoot", "true"),
    ("*.securityContext.seccompProfile", RUNTIME_DEFAULT),
    ("*.terminationMessagePath", r#""/dev/termination-log""#),
];
const RUNTIME_DEFAULT: &str = r#"{"type":"RuntimeDefault"}"#;

/// The amounts that may be lowered. The API server also writes each in a form of its own.
const UPPER_BOUNDS: [&str; 4] = [
    "activeDeadlineSeconds",
    "*.resources.limits.cpu",
    "*.resources.limits.memory",
    "volumes.emptyDir.sizeLimit",
];

/// How the annotations start that change a pod's profiles, its runtime or its networks.
const ANNOTATIONS_WITH_POWER: [&str; 7] = [
    "container.apparmor.security.beta.kubernetes.io/",
    "container.seccomp.security.alpha.kubernetes.io/",
    "io.katacontainers.",
    "io.kubernetes.cri-o.",
    "k8s.v1.cni.cncf.io/networks",
    "seccomp.security.alpha.kubernetes.io/",
    "v1.multus-cni.io/",
];

/// Returns the path of each field in which the `stored` pod may be looser than the `wanted` one.
pub fn loosened(wanted: &Value, stored: &Value) -> Vec<String> {
    let mut changes = Vec::new();
    compare("", &wanted["spec"], &stored["spec"], &mut changes);

    for label in names_in(&wanted["metadata"]["labels"]) {
        if wanted["metadata"]["labels"][label] != stored["metadata"]["labels"][label] {
            changes.push(format!("the label {label}"));
        }
    }
    for annotation in names_in(&stored["metadata"]["annotations"]) {
        if ANNOTATIONS_WITH_POWER
            .iter()
            .any(|start| annotation.starts_with(start))
        {
            changes.push(format!("the annotation {annotation}"));
        }
    }
    changes.dedup();
    changes
}

fn compare(path: &str, wanted: &Value, stored: &Value, changes: &mut Vec<String>) {
    if wanted == stored || is_harmless(path, wanted, stored) {
        return;
    }
    match (wanted, stored) {
        (Value::Object(_), Value::Object(_)) => {
            let names: BTreeSet<_> = names_in(wanted).chain(names_in(stored)).collect();
            for name in names {
                let path = format!("{path}.{name}");
                let path = path.trim_start_matches('.');
                compare(path, &wanted[name], &stored[name], changes);
            }
        }
        (Value::Array(wanted), Value::Array(stored)) if wanted.len() == stored.len() => {
            for (wanted, stored) in wanted.iter().zip(stored) {
                compare(path, wanted, stored, changes);
            }
        }
        _ => changes.push(path.into()),
    }
}

fn is_harmless(path: &str, wanted: &Value, stored: &Value) -> bool {
    let pattern = match path.split_once('.') {
        Some(("containers" | "initContainers", rest)) => format!("*.{rest}"),
        _ => path.into(),
    };
    if UPPER_BOUNDS.contains(&&*pattern) {
        let most = if wanted.is_null() {
            Some(f64::MAX)
        } else {
            amount(wanted)
        };
        return matches!((amount(stored), most), (Some(stored), Some(most)) if stored <= most);
    }

    let is_a_harmless_addition =
        || wanted.is_null() && HARMLESS_ADDITIONS.contains(&(&pattern, &stored.to_string()));
    FREE_TO_CHANGE.contains(&&*pattern) || is_a_harmless_addition()
}

/// Reads a number, or a quantity such as `500m` or `4Gi`.
fn amount(value: &Value) -> Option<f64> {
    let Some(quantity) = value.as_str() else {
        return value.as_f64();
    };
    let number = quantity.trim_end_matches(char::is_alphabetic);
    let unit = &quantity[number.len()..];
    let number: f64 = number.parse().ok()?;

    let power = |letter: &str| Some("KMGTP".find(&letter.to_uppercase())? as i32 + 1);
    Some(match unit.strip_suffix('i') {
        _ if unit.is_empty() => number,
        _ if unit == "m" => number / 1000.0,
        Some(letter) => number * 1024f64.powi(power(letter)?),
        None => number * 1000f64.powi(power(unit)?),
    })
}

fn names_in(object: &Value) -> impl Iterator<Item = &str> {
    let fields = object.as_object().into_iter().flatten();
    fields.map(|(name, _)| name.as_str())
}
