//! What a worker's use of the gateway does to its job.

use super::refusal::Refusal;
use crate::domain::job::progress::GatewayUse;

/// How many denied destinations a job shows. The evidence has them all.
pub const MAX_DENIED: usize = 20;

/// Puts `destination` at the top of the list of denied destinations.
pub fn deny(gateway: &mut GatewayUse, destination: String) {
    gateway.denied.retain(|known| *known != destination);
    gateway.denied.insert(0, destination);
    gateway.denied.truncate(MAX_DENIED);
}

/// Allows `destination`. Only a destination that was denied can be allowed.
pub fn allow(gateway: &mut GatewayUse, destination: String) -> Result<(), Refusal> {
    if !gateway.denied.contains(&destination) {
        return Err(Refusal::NotAsked);
    }
    gateway.denied.retain(|known| *known != destination);
    gateway.allowed.push(destination);
    Ok(())
}

/// Takes a held write off the list. Each write is answered once.
pub fn answer(gateway: &mut GatewayUse, id: &str, approved: bool) -> Result<(), Refusal> {
    if !gateway.held.iter().any(|request| request.id == id) {
        return Err(Refusal::NotHeld);
    }
    gateway.held.retain(|request| request.id != id);
    gateway.wrote_outside |= approved;
    Ok(())
}
