//! Random scripts from fixed seeds. `SCRIPTS=100000` runs more of them.

#[test]
fn the_router_agrees_with_the_model() {
    let scripts = std::env::var("SCRIPTS").map_or(3600, |count| count.parse().unwrap());
    for seed in 0..scripts {
        let mut script = vec![0; 2000];
        fastrand::Rng::with_seed(seed).fill(&mut script);
        let result = std::panic::catch_unwind(|| tagbus_model::check(&script));
        assert!(result.is_ok(), "seed {seed}");
    }
}
