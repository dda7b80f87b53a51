//! The UART, at 115,200 baud on the micro:bit's USB pins.

use core::convert::Infallible;
use core::future::poll_fn;
use core::task::Poll;

use embassy_sync::blocking_mutex::raw::CriticalSectionRawMutex;
use embassy_sync::pipe::Pipe;
use embassy_sync::waitqueue::AtomicWaker;
use nrf51_pac::Interrupt;

use crate::registers::{peripherals, set};

/// Room for all that the link's flow control lets a host send ahead.
pub const RECEIVE_BUFFER_LEN: usize = 768;

static RECEIVED: Pipe<CriticalSectionRawMutex, RECEIVE_BUFFER_LEN> = Pipe::new();
static WRITER: AtomicWaker = AtomicWaker::new();

pub fn start() {
    let uart = peripherals().UART0;
    uart.enable.write(|enable| enable.enable().enabled());
    set!(uart.pseltxd, 24);
    set!(uart.pselrxd, 25);
    uart.baudrate.write(|rate| rate.baudrate().baud115200());
    set!(uart.tasks_starttx, 1);
}

/// Starts receiving, and returns the two directions.
pub fn split() -> (impl embedded_io_async::Read<Error = Infallible>, Writer) {
    let uart = peripherals().UART0;
    uart.intenset.write(|enabled| enabled.rxdrdy().set());
    set!(uart.tasks_startrx, 1);
    crate::registers::enable(Interrupt::UART0);
    (&RECEIVED, Writer(()))
}

pub fn write_blocking(bytes: &[u8]) {
    for &byte in bytes {
        begin_write(byte);
        while !is_written() {}
    }
}

fn begin_write(byte: u8) {
    let uart = peripherals().UART0;
    set!(uart.events_txdrdy, 0);
    set!(uart.txd, byte.into());
}

fn is_written() -> bool {
    peripherals().UART0.events_txdrdy.read().bits() != 0
}

pub struct Writer(());

impl embedded_io_async::ErrorType for Writer {
    type Error = Infallible;
}

impl embedded_io_async::Write for Writer {
    async fn write(&mut self, bytes: &[u8]) -> Result<usize, Infallible> {
        for &byte in bytes {
            begin_write(byte);
            poll_fn(|cx| {
                if is_written() {
                    return Poll::Ready(());
                }
                WRITER.register(cx.waker());
                peripherals().UART0.intenset.write(|enabled| enabled.txdrdy().set());
                Poll::Pending
            })
            .await;
        }
        Ok(bytes.len())
    }

    async fn flush(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}

/// A firmware that calls [`split`] calls this from its `UART0` handler.
pub fn handle_interrupt() {
    let uart = peripherals().UART0;
    while uart.events_rxdrdy.read().bits() != 0 {
        set!(uart.events_rxdrdy, 0);
        // A byte that does not fit is lost, and the link sees a damaged frame.
        _ = RECEIVED.try_write(&[uart.rxd.read().rxd().bits()]);
    }
    if is_written() {
        uart.intenclr.write(|disabled| disabled.txdrdy().clear());
        WRITER.wake();
    }
}
