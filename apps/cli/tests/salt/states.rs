//! States are laid out as Salt's own highstate output has them.

use tagbus_salt::Data;
use tagbus_service::highstate;

use crate::lab::Lab;

pub fn check(lab: &Lab) {
    for mode in ["test=False", "test=True"] {
        let returned = lab
            .run(&["tagbus", "run", "--json", "web-1", "state.apply", "mixed", mode])
            .expect(1)
            .json()
            .remove(0);
        std::fs::write(lab.path("return.json"), returned.to_string()).unwrap();
        let salts = lab.script("show_states.py", &["return.json"]).finish().expect(0).stdout;
        let states = Data::from_serde(&returned["data"]["return"]);
        let ours = highstate::lines("web-1", states.value().unwrap(), usize::MAX).unwrap();
        assert_eq!(
            Vec::from_iter(ours.iter().map(|it| &*it.1)),
            Vec::from_iter(salts.lines().skip(1))
        );
    }
    let printed = lab.run(&["tagbus", "run", "web-1", "state.apply", "greeting"]).expect(0).stdout;
    assert!(printed.starts_with("web-1:\n----------\n          ID: greeting\n"), "{printed}");
}
