//! What every executor with a sandbox must do. Each case runs once on each executor.
//!
//! A case sees only what an operator or a worker sees, and never a step's files on the host while
//! it runs. The cases of microVMs and of pods are ignored, and have their own make commands.

mod confinement;
mod lifetime;
mod results;
mod steps;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use cordon_testkit::{World, docker, model::Reply};
use serde_json::json;

use crate::gateway::with_model;

/// The executor that a case runs on.
#[derive(Clone, Copy, PartialEq)]
pub enum On {
    Containers,
    Guests,
    Pods,
}

impl On {
    /// Makes `world` use this executor.
    pub fn apply(self, world: World) -> World {
        match self {
            Self::Containers => world,
            Self::Guests => world.in_guests(),
            Self::Pods => world.in_pods(),
        }
    }

    /// Returns a world on this executor, with `script` as its worker.
    pub fn world(self, script: &str) -> World {
        self.apply(crate::world(script))
    }

    /// Returns such a world whose `hold` asks the model, again and again, until it is let go.
    pub fn holding(self, script: &str) -> (World, LetGo) {
        let hold = r#"hold() {
            echo holding
            until ask /v1/chat/completions '{"model":"m"}' 2>/dev/null | grep -q '"go":true'; do
                sleep 0.2
            done
        }
        "#;
        let (world, server) = with_model("openai", &format!("{hold}{script}"), "");
        let may_go = Arc::<AtomicBool>::default();
        let of_the_server = may_go.clone();
        server.answer_with(move |_| {
            let usage = json!({ "prompt_tokens": 1, "completion_tokens": 1 });
            let go = of_the_server.load(Ordering::SeqCst);
            Some(Reply::json(200, json!({ "go": go, "usage": usage })))
        });
        (self.apply(world), LetGo(may_go))
    }
}

/// Lets the workers of one world return from `hold`.
pub struct LetGo(Arc<AtomicBool>);

impl LetGo {
    pub fn now(&self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

/// Returns the ids of the world's containers that run. A guest has one, which is its jail.
pub fn running(world: &World) -> Vec<String> {
    if world.namespace.is_some() {
        return world.pods_at_work();
    }
    let ours = format!("label=cordon.installation={}", world.installation());
    let listed = docker(&["ps", "--quiet", "--filter", &ours]);
    listed.lines().map(Into::into).collect()
}

macro_rules! on_each_executor {
    ($($module:ident::$case:ident,)*) => {
        mod containers {
            $(#[test] fn $case() { super::$module::$case(super::On::Containers) })*
        }
        mod microvm {
            $(
                #[test]
                #[ignore = "boots guests: make test-microvm"]
                fn $case() { super::$module::$case(super::On::Guests) }
            )*
        }
        mod kubernetes {
            $(
                #[test]
                #[ignore = "needs a cluster: make test-kubernetes"]
                fn $case() { super::$module::$case(super::On::Pods) }
            )*
        }
    };
}

on_each_executor! {
    confinement::no_credential_enters_and_the_model_is_reached_through_the_gateway,
    confinement::the_worker_has_no_privilege_and_writes_only_its_own_places,
    confinement::at_tier_0_the_workspace_is_read_only,
    confinement::git_is_a_read_only_shadow_of_one_branch,
    confinement::only_the_allowed_hosts_are_reached_and_a_fork_gets_no_internal_one,
    confinement::each_limit_ends_the_step_and_is_named,
    confinement::the_repositorys_own_files_set_no_policy,
    results::a_fix_is_taken_from_the_tree_and_only_its_plan_is_published,
    results::the_host_obeys_nothing_in_the_workspace,
    results::a_reviewer_that_changes_a_file_is_quarantined,
    results::what_a_worker_prints_stays_text,
    lifetime::kill_ends_the_step_and_keeps_its_work,
    lifetime::stop_all_ends_the_step_with_the_daemon_alive_or_dead,
    lifetime::a_daemon_that_is_killed_in_a_run_loses_no_byte_of_the_log,
    lifetime::the_deadline_holds_with_no_daemon,
    steps::a_fix_is_proven_by_fresh_checks,
    steps::setup_hands_its_files_on_and_its_cache_is_safe_from_the_worker,
    steps::a_service_is_fresh_for_each_step_and_its_end_is_named,
    steps::a_shell_has_the_change_and_can_amend_it,
}
