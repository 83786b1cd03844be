use oa_certificate::format::Claim;
use oa_core::budget::Budget;
use oa_core::cost::Cost;
use oa_core::problem::{Kind, Problem};
use std::time::{Duration, Instant};
fn main() {
    let limit: f64 = std::env::var("LIMIT").map_or(5.0, |s| s.parse().unwrap());
    for line in std::io::stdin().lines() {
        let line = line.unwrap();
        let w: Vec<&str> = line.split_whitespace().collect();
        let instance = oa_core::instance::Instance::read(w[0]).unwrap();
        let claim = if w[1] == "inf" {
            Claim::Infeasible
        } else {
            Claim::Bound(Cost::from_thousandths(w[1].parse().unwrap()))
        };
        let cache = format!("/tmp/c/sol/{}", w[0].replace('/', "_"));
        let solution = std::fs::read_to_string(&cache)
            .ok()
            .map(|t| oa_solution::Solution::from_json(&instance, &t).unwrap());
        let best = solution.as_ref().and_then(|s| s.allocation.clone());
        let budget = Budget::default().with_time_limit(Duration::from_secs_f64(limit));
        let t = Instant::now();
        let r = optimal_alloc_certifier::certify(
            Kind::Allocation,
            &instance.target,
            &instance.program,
            claim,
            best.as_deref(),
            &budget,
        );
        let t1 = t.elapsed().as_secs_f64();
        let stats = budget.stats();
        if std::env::var_os("TRACE").is_some() {
            eprintln!("{stats:?}");
        }
        let s = format!("{stats:?}");
        match r {
            Ok(Some(c)) => {
                let text = serde_json::to_string(&c).unwrap();
                let t = Instant::now();
                let c = serde_json::from_str(&text).unwrap();
                let k = oa_certificate::confirm(&instance, &Problem::default(), &c, text.len());
                let tag = match &k {
                    Ok(k) if k.claim == claim => "ok".to_string(),
                    Ok(_) if s.contains("stuck") => "stuck".into(),
                    Ok(_) if t1 >= limit => "time".into(),
                    Ok(_) => "gaveup".into(),
                    Err(e) => format!("FLAW:{e}").replace(' ', "_"),
                };
                println!(
                    "{} {} {} {tag} {t1:.4} {:.4} {} {}",
                    w[0],
                    w[1],
                    w[2],
                    t.elapsed().as_secs_f64(),
                    text.len(),
                    match c.claim {
                        Claim::Bound(b) => b.thousandths().to_string(),
                        _ => "inf".into(),
                    }
                );
            }
            Ok(None) => println!("{} {} {} none {t1:.4} 0 0 0", w[0], w[1], w[2]),
            Err(e) => println!(
                "{} {} {} {} {t1:.4} 0 0 0",
                w[0],
                w[1],
                w[2],
                format!("ERR:{e}").replace(' ', "_")
            ),
        }
    }
}
