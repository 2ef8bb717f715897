//! Proves that a step's pod is cut off. A policy that nothing enforces is accepted in silence.
//!
//! Two beacons run while any step does. The step's keeper must fail to reach the first of them.
//! The second must reach it at the same time, or a beacon that is dead would pass for isolation.

use std::{
    collections::HashSet,
    net::IpAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use cordon_helper::{
    lock::lock,
    pod::{BEACON, REACH, UNREACHED},
};
use tokio::{sync::OnceCell, time::sleep};

use super::{
    manifest::{Container, KEEPER, Manifest, NOBODY, Purpose},
    pod::{PROGRAM_TIME, Pod},
    pods::Pods,
};
use crate::{
    domain::sandbox::{PinnedImage, Sandbox},
    sandbox::oci::container::HELPER,
};

const CONTAINER: &str = "beacon";
/// The node ends a beacon after this long. It is replaced after half of that.
const LIFETIME: Duration = Duration::from_hours(2);
/// The beacons go once no step has needed them for this long.
const IDLE_TIME: Duration = Duration::from_secs(60);

/// How long a step tries on a node that has not cut off a pod yet. The first packet can be slow.
const FIRST_TRY_TIME: Duration = Duration::from_secs(2);
/// How long a step tries at least, on any other node.
const LEAST_TRY_TIME: Duration = Duration::from_millis(200);
/// A step tries for at least this many times as long as the second beacon needed.
const MARGIN: u32 = 10;
/// Some plugins start each pod open, and apply its policy a moment later.
const SETTLING_TIME: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(250);

/// The beacons of one executor.
#[derive(Default)]
pub struct Beacons {
    /// There is more than one pair only while steps with different images start together.
    pairs: Mutex<Vec<Arc<Pair>>>,
    last_needed: Mutex<Option<Instant>>,
    nodes_that_cut_off: Mutex<HashSet<String>>,
}

/// Two beacons, which run the helper in the image of the step that first needed them.
pub struct Pair {
    image: PinnedImage,
    runtime: Option<String>,
    made_at: Instant,
    pods: OnceCell<[Arc<Pod>; 2]>,
    /// The addresses of the first, once both have the helper.
    addresses: OnceCell<Vec<IpAddr>>,
}

impl Beacons {
    /// Returns a pair whose pods have been created. They may not run yet.
    pub async fn pair_for(&self, pods: &Pods, sandbox: &Sandbox) -> Result<Arc<Pair>> {
        let pair = self.choose(sandbox);
        let create_one = || async {
            let beacon = Container::awaiting_the_helper(CONTAINER, &pair.image, NOBODY, &[BEACON]);
            let (pod, manifest) = pods.propose(&Manifest {
                purpose: Purpose::Beacon,
                sandbox,
                lifetime: LIFETIME,
                init_containers: Vec::new(),
                containers: vec![beacon],
                volumes: Vec::new(),
            })?;
            pod.create(&manifest).await?;
            anyhow::Ok(pod)
        };
        let create_both = || async { anyhow::Ok([create_one().await?, create_one().await?]) };
        pair.pods.get_or_try_init(create_both).await?;
        Ok(pair)
    }

    /// Returns an error unless the pod of a step fails to reach a beacon that works.
    pub async fn prove_cut_off(&self, pods: &Pods, sandbox: &Sandbox, step: &Pod) -> Result<()> {
        let pair = self.pair_for(pods, sandbox).await?;
        let addresses = pair.until_running().await?;
        let [_, control] = pair.pods()?;

        let node = step.state.borrow().node.clone().unwrap_or_default();
        let is_known = lock(&self.nodes_that_cut_off).contains(&node);
        let mut time = if is_known {
            LEAST_TRY_TIME
        } else {
            FIRST_TRY_TIME
        };

        let began = Instant::now();
        loop {
            let (of_the_step, of_the_control) = tokio::try_join!(
                reach(step, KEEPER, addresses, time),
                reach(control, CONTAINER, addresses, FIRST_TRY_TIME)
            )?;
            let is_open = of_the_step.iter().any(Option::is_some);
            let times: Option<Vec<_>> = of_the_control.into_iter().collect();
            let needed = times.and_then(|times| times.into_iter().max());

            let is_settled = began.elapsed() > SETTLING_TIME;
            match needed.map(|needed| needed * MARGIN) {
                _ if is_open && is_settled => {
                    lock(&self.nodes_that_cut_off).remove(&node);
                    bail!(
                        "the cluster does not enforce its NetworkPolicy: a pod on the node {node} \
                         reached Cordon's beacon. No job runs until a network plugin enforces it"
                    )
                }
                None if is_settled => bail!(
                    "one of Cordon's beacons cannot reach the other, so nothing shows that a step \
                     is cut off. Apply the NetworkPolicy `beacons` from Cordon's manifests"
                ),
                Some(enough) if !is_open && enough <= time => break,
                Some(enough) if !is_open => time = enough,
                Some(_) | None => sleep(PAUSE).await,
            }
        }
        lock(&self.nodes_that_cut_off).insert(node);
        Ok(())
    }

    /// Lets go of the pairs that are of no more use. Their pods are then unused.
    pub fn release_the_idle(&self, has_steps: bool) {
        let mut last_needed = lock(&self.last_needed);
        if has_steps {
            *last_needed = Some(Instant::now());
        }
        let is_idle = last_needed.is_none_or(|time| time.elapsed() > IDLE_TIME);
        let is_wanted =
            |pair: &Arc<Pair>| pair.addresses.initialized() || Arc::strong_count(pair) > 1;
        lock(&self.pairs).retain(|pair| !is_idle && pair.is_sound() && is_wanted(pair));
    }

    /// Lets go of all pairs.
    pub fn release_all(&self) {
        lock(&self.pairs).clear();
    }

    /// A step never waits on another step's image, which the cluster may be unable to pull.
    fn choose(&self, sandbox: &Sandbox) -> Arc<Pair> {
        *lock(&self.last_needed) = Some(Instant::now());
        let runtime = sandbox.backend.runtime().map(String::from);
        let suits = |pair: &&Arc<Pair>| {
            let is_alike = pair.image == sandbox.image || pair.addresses.initialized();
            pair.is_sound() && pair.runtime == runtime && is_alike
        };

        let mut pairs = lock(&self.pairs);
        if let Some(pair) = pairs.iter().find(suits) {
            return pair.clone();
        }
        let pair = Arc::new(Pair {
            image: sandbox.image.clone(),
            runtime,
            made_at: Instant::now(),
            pods: OnceCell::new(),
            addresses: OnceCell::new(),
        });
        pairs.push(pair.clone());
        pair
    }
}

impl Pair {
    /// Returns the addresses of the first beacon, once both have the helper.
    pub async fn until_running(&self) -> Result<&[IpAddr]> {
        let start = || async {
            let [first, second] = self.pods()?;
            tokio::try_join!(
                first.deliver_the_helper(CONTAINER),
                second.deliver_the_helper(CONTAINER)
            )?;
            let addresses = first.state.borrow().addresses.clone();
            ensure!(
                !addresses.is_empty(),
                "the pod {} has no address",
                first.name
            );
            Ok(addresses)
        };
        Ok(self.addresses.get_or_try_init(start).await?)
    }

    fn pods(&self) -> Result<&[Arc<Pod>; 2]> {
        self.pods.get().context("the beacons were not created")
    }

    fn is_sound(&self) -> bool {
        let mut pods = self.pods.get().into_iter().flatten();
        self.made_at.elapsed() < LIFETIME / 2 && pods.all(|pod| pod.state.borrow().loss.is_none())
    }
}

/// Tries each address for `time`. Returns how long each took, if it was reached.
async fn reach(
    pod: &Pod,
    container: &str,
    addresses: &[IpAddr],
    time: Duration,
) -> Result<Vec<Option<Duration>>> {
    let mut command = vec![HELPER.into(), REACH.into(), time.as_millis().to_string()];
    command.extend(addresses.iter().map(IpAddr::to_string));
    let output = pod.persist(|| pod.run(container, &command, &[], PROGRAM_TIME));

    let read = |line: &str| match line {
        UNREACHED => Ok(None),
        time => time.parse().map(Duration::from_micros).map(Some),
    };
    let output = String::from_utf8(output.await?)?;
    let times: Vec<_> = output.lines().map(read).collect::<Result<_, _>>()?;
    ensure!(
        times.len() == addresses.len(),
        "a probe's answer is incomplete"
    );
    Ok(times)
}
