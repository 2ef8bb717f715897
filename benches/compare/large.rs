//! One job in a repository with very many files and commits, and in one with a heavy history.

use std::fs;

use cordon_testkit::Repo;

use crate::poll_to_pull_request::{against_the_script, ready};

const ROUNDS: usize = 5;

/// Times a job in 100,000 files with 200,000 commits and a tag.
pub fn tree() {
    let world = ready(|repo| {
        lengthen(repo, 100_000, 200_000);
        repo.sh("git tag v1 trunk~1000");
    });
    against_the_script(&world, "Poll to PR, 100000 files, 200000 commits", ROUNDS);
}

/// Times a job in 200 files whose history has 2 GB of random bytes, in 100 versions of one file.
pub fn history() {
    let world = ready(|repo| {
        repo.fill(200);
        repo.sh("git config core.compression 0; git config core.bigFileThreshold 1m");
        for _ in 0..100 {
            repo.commit("head -c 20000000 /dev/urandom >model.bin");
        }
        repo.commit("rm model.bin");
    });
    against_the_script(&world, "Poll to PR, 2 GB of history", ROUNDS);
}

/// Gives a repository this many files, and a history of this many commits.
fn lengthen(repo: &Repo, files: usize, commits: usize) {
    repo.fill(files);
    let commit = |index: usize| {
        let parent = if index == 0 {
            "from refs/heads/trunk^0\n"
        } else {
            ""
        };
        format!(
            "commit refs/heads/trunk\ncommitter Test <> {index} +0000\ndata 0\n\
             {parent}M 644 inline changes/{}\ndata <<END\n{index}\nEND\n",
            index % 20
        )
    };
    fs::write(
        repo.path.join(".git/commits"),
        (0..commits).map(commit).collect::<String>(),
    )
    .unwrap();
    repo.sh("git fast-import --quiet <.git/commits; git repack -adfq");
}
