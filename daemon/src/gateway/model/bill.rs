//! Charges one model call to its run: first a guess, and then the provider's count.

use std::{mem, sync::Arc};

use jiff::Timestamp;

use super::{
    account::Account,
    api::{Call, Endpoint, Meter, ToolCall},
    client::ModelClient,
};
use crate::{
    domain::policy::spend::Spend,
    gateway::{event::GatewayEvent, evidence::Entry, shared::Shared},
};

/// The cost of one call. Dropping a bill settles it, so a call that is cut short at any point is
/// still counted.
pub struct Bill {
    /// Must be shown the reply, since the cost comes from what it has read.
    pub meter: Box<dyn Meter>,
    shared: Arc<Shared>,
    client: Arc<ModelClient>,
    account: Arc<Account>,
    model: String,
    began: Timestamp,
    /// The guess that has been stored, and that settling replaces.
    reserved: Spend,
    /// False if the call is free, or has been waived or settled.
    is_due: bool,
}

impl Bill {
    /// Opens a bill, and stores a guess at the cost. If the daemon dies during the call, the guess
    /// stands.
    pub fn open(
        shared: Arc<Shared>,
        client: Arc<ModelClient>,
        account: Arc<Account>,
        call: &Call,
    ) -> Self {
        let mut bill = Self {
            meter: client.api.meter(call),
            shared,
            client,
            account,
            model: call.model.clone(),
            began: Timestamp::now(),
            reserved: Spend::default(),
            is_due: call.endpoint.is_billed,
        };

        bill.reserved = bill.cost();
        bill.store(bill.reserved);
        bill
    }

    /// Makes the call free. Use it only when the model cannot have done any work.
    pub fn waive(&mut self) {
        self.is_due = false;
    }

    /// Takes [`Bill::waive`] back, since the call is sent again.
    pub fn revive(&mut self, endpoint: Endpoint) {
        self.is_due = endpoint.is_billed;
    }

    /// Replaces the guess with the meter's count, and adds the usage and the tool calls to the
    /// evidence. Doing it again changes nothing.
    pub fn settle(&mut self) {
        let cost = self.cost();
        let reserved = mem::take(&mut self.reserved);
        self.store(cost.minus(reserved));
        self.account.add(self.began, cost);

        let evidence = &self.shared.evidence;
        for ToolCall { name, arguments } in self.meter.take_tool_calls() {
            evidence.add(&Entry::ToolCall { name, arguments });
        }

        if self.is_due {
            let reading = self.meter.reading();
            evidence.add(&Entry::Usage {
                model: self.model.clone(),
                usage: reading.usage,
                estimated: reading.is_estimated,
            });
        }
        self.is_due = false;
    }

    fn cost(&self) -> Spend {
        if self.is_due {
            self.client.config.tariff.of(self.meter.reading().usage)
        } else {
            Spend::default()
        }
    }

    fn store(&self, change: Spend) {
        if change != Spend::default() {
            self.shared.report(GatewayEvent::Spend(self.began, change));
        }
    }
}

impl Drop for Bill {
    fn drop(&mut self) {
        self.settle();
    }
}
