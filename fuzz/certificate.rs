//! Any bytes as a certificate. The first chooses the instance.

#![no_main]

// Not all of it is needed here.
#[allow(dead_code)]
mod samples;

use optimal_alloc::{Certificate, Solution, check_certificate};
use samples::SAMPLES;
use serde_json::json;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&choice, text)) = bytes.split_first() else {
        return;
    };
    let sample = &SAMPLES[usize::from(choice) % SAMPLES.len()];
    let certificate = match Certificate::from_reader(text, "fuzzed") {
        Ok(certificate) => certificate,
        Err(error) => return drop(error.to_string()),
    };
    // Without an allocation, only the rules can refuse it.
    let problem = json!({"kind": sample.record["problem"]});
    let bare = json!({"format": 1, "status": "unknown", "problem": problem});
    let bare = Solution::from_json(&sample.instance, &bare.to_string()).unwrap();
    if let Ok(certified) = check_certificate(&sample.instance, &bare, &certificate)
        && let Some(cost) = sample.record["cost"].as_f64()
    {
        let bound = certified.bound.expect("it has an allocation").thousandths();
        assert!(bound as f64 <= (1000.0 * cost).round());
    }
});
