//! The least use of each further part of the library. These are only measured, and never run.

use core::hint::black_box;

use tagbus_core::{Bus, Error, Host};

use crate::event::Event;

#[cfg(feature = "calls")]
const DOUBLE: tagbus_core::Endpoint<u8, u16> = tagbus_core::Endpoint::new("double");

/// Uses the parts whose features are on.
pub async fn use_them(bus: &Bus<impl Host<Event = Event>>) -> Result<(), Error> {
    #[cfg(feature = "topics")]
    {
        use tagbus_core::Pattern;

        let topic = Pattern::topic(black_box("meter/+/pulse")).unwrap_or(Pattern::ALL);
        let scope = bus.scope("topics")?;
        let pulse = scope.wait(topic, None)?.await?;
        black_box(topic.captures(pulse.tag()).next());
    }
    #[cfg(feature = "gathers")]
    {
        let scope = bus.scope("gathers")?;
        let mut job = scope.gather("ret/", ["a", "b"], core::time::Duration::from_secs(1))?;
        while black_box(job.next().await).is_some() {}
        black_box(job.missing().next());
    }
    #[cfg(feature = "calls")]
    {
        static DOUBLES: tagbus_core::CallSlots<u8, u16, 2> = tagbus_core::CallSlots::new();
        if let Some((number, caller)) = bus.serve_in(DOUBLE, &DOUBLES)?.next().await {
            caller.reply(2 * u16::from(number));
        }
        black_box(bus.call(DOUBLE, black_box(3), core::time::Duration::from_secs(1)).await?);
    }
    #[cfg(feature = "link")]
    link(bus).await?;
    Ok(())
}

#[cfg(feature = "link")]
async fn link(bus: &Bus<impl Host<Event = Event>>) -> Result<(), Error> {
    use tagbus_core::Pattern;
    use tagbus_core::link::{Link, Options};

    let link = Link::<_, _>::builder(bus.scope("link")?, Pattern::prefix("job/"));
    #[cfg(feature = "remote-calls")]
    let link = {
        static HALVES: tagbus_core::CallSlots<u16, u8, 2> = tagbus_core::CallSlots::new();
        link.expose(DOUBLE).forward(bus.serve_in(tagbus_core::Endpoint::new("halve"), &HALVES)?)
    };
    let mut link = link.build(Options::DEFAULT)?;
    let (reader, writer) = board::uart::split();
    black_box(link.run(reader, writer, |notice| _ = black_box(notice)).await);
    Ok(())
}
