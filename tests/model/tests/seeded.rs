//! Random scripts from fixed seeds. `SCRIPTS=100000` runs more of them, and `SEED` sets the first.

#[test]
fn the_router_agrees_with_the_model() {
    let setting = |name, usual| std::env::var(name).map_or(usual, |it| it.parse().unwrap());
    for seed in (setting("SEED", 0)..).take(setting("SCRIPTS", 3600) as usize) {
        let mut script = vec![0; 2000];
        fastrand::Rng::with_seed(seed).fill(&mut script);
        let result = std::panic::catch_unwind(|| tagbus_model::check(&script));
        assert!(result.is_ok(), "seed {seed}");
    }
}
