//! Reads the token counts that a provider reports, and guesses those that it does not.

use serde_json::Value;

use crate::domain::policy::spend::Usage;

/// A low figure, so that a guess errs toward more tokens.
const BYTES_PER_TOKEN: usize = 3;
/// An encoded image costs about as much as this many bytes of text, however large it is.
const IMAGE_BYTES: usize = 6000;

const CACHE_READS: &str = "cache_read_input_tokens";
const CACHE_WRITES: &str = "cache_creation_input_tokens";

/// The names of the counts in a reply's `usage` object.
pub struct UsageFields {
    /// The field that counts the request's tokens.
    pub input: &'static str,
    /// The field that counts what the model wrote.
    pub output: &'static str,
    /// Where the cached tokens are counted.
    pub cache: CacheCounts,
}

/// How a reply counts the tokens that went through the provider's cache.
pub enum CacheCounts {
    /// Reads and writes have fields of their own, and the input count leaves them out.
    BesideInput,
    /// The input count includes them.
    WithinInput {
        /// The object whose `cached_tokens` says how many were read from the cache.
        details: &'static str,
    },
}

/// The counts that the provider has reported so far in one reply.
pub struct ReportedTokens {
    fields: UsageFields,
    /// The counts, with zero for any that has not come.
    pub usage: Usage,
    /// Whether the provider has counted the input.
    pub has_input: bool,
    /// Whether the count of the output is the provider's last word.
    pub has_final_output: bool,
}

impl ReportedTokens {
    /// Starts with nothing reported.
    pub fn new(fields: UsageFields) -> Self {
        Self {
            fields,
            usage: Usage::default(),
            has_input: false,
            has_final_output: false,
        }
    }

    /// Reads a `usage` object from the start of a stream, whose output count will still grow.
    pub fn read_early(&mut self, usage: &Value) {
        self.read(usage, false);
    }

    /// Reads a `usage` object from the end of a reply. Any other value changes nothing.
    pub fn read_final(&mut self, usage: &Value) {
        self.read(usage, true);
    }

    fn read(&mut self, usage: &Value, is_final: bool) {
        let for_an_hour = count(&usage["cache_creation"]["ephemeral_1h_input_tokens"]);
        self.usage.cache_write_1h = self.usage.cache_write_1h.max(for_an_hour.unwrap_or(0));

        let totals = self.sum_passes(usage);
        let usage = totals.as_ref().unwrap_or(usage);

        if let Some(input) = count(&usage[self.fields.input]) {
            self.read_input(input, usage);
        }

        if let Some(output) = count(&usage[self.fields.output]) {
            self.usage.output = output.max(self.output_by_the_total(usage).unwrap_or(0));
            self.has_final_output = is_final;
        }
    }

    /// Gemini counts the model's thinking only in the total, and charges for it as output.
    fn output_by_the_total(&self, usage: &Value) -> Option<u32> {
        let CacheCounts::WithinInput { .. } = self.fields.cache else {
            return None;
        };
        count(&usage["total_tokens"])?.checked_sub(count(&usage[self.fields.input])?)
    }

    fn read_input(&mut self, input: u32, usage: &Value) {
        let count = |value: &Value| count(value).unwrap_or(0);
        let (fresh, cache_read, cache_write) = match self.fields.cache {
            CacheCounts::BesideInput => {
                let written = count(&usage[CACHE_WRITES]);
                let read = count(&usage[CACHE_READS]);
                (input.saturating_add(written), read, written)
            }
            CacheCounts::WithinInput { details } => {
                let written = count(&usage[details]["cache_write_tokens"]);
                let read = count(&usage[details]["cached_tokens"]);
                (input.saturating_sub(read), read, written)
            }
        };

        // A later event may repeat only some of the counts, and they never go down.
        let known = &mut self.usage;
        known.input = known.input.max(fresh);
        known.cache_read = known.cache_read.max(cache_read);
        known.cache_write = known.cache_write.max(cache_write);
        self.has_input = true;
    }

    /// Returns a `usage` object for all passes together, if the reply lists passes.
    ///
    /// A reply that compacted its context lists each pass, and its other figures leave out the
    /// pass that did the compacting.
    fn sum_passes(&self, usage: &Value) -> Option<Value> {
        let passes = usage["iterations"].as_array()?;
        if passes.is_empty() {
            return None;
        }

        let total = |field: &str| {
            let stated = usage[field].as_u64().unwrap_or(0);
            let summed = passes
                .iter()
                .filter_map(|pass| pass[field].as_u64())
                .fold(0, u64::saturating_add);
            summed.max(stated)
        };

        let fields = [
            self.fields.input,
            self.fields.output,
            CACHE_READS,
            CACHE_WRITES,
        ];
        Some(
            fields
                .into_iter()
                .map(|field| (field, total(field)))
                .collect(),
        )
    }
}

fn count(value: &Value) -> Option<u32> {
    let number = value.as_u64()?;
    Some(u32::try_from(number).unwrap_or(u32::MAX))
}

/// Guesses how many tokens there are in this many bytes of text.
pub fn guess_tokens(bytes: usize) -> u32 {
    u32::try_from(bytes.div_ceil(BYTES_PER_TOKEN)).unwrap_or(u32::MAX)
}

/// Returns how many bytes of text a model reads or writes for a JSON value.
///
/// Names and `type` tags do not count, and an encoded image counts as a fixed amount.
pub fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) if is_encoded_image(text) => IMAGE_BYTES,
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(name, _)| *name != "type")
            .map(|(_, value)| text_bytes(value))
            .sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    }
}

fn is_encoded_image(text: &str) -> bool {
    text.len() > IMAGE_BYTES && !text.contains(char::is_whitespace)
}
