//! Measures the deepest use of the stack, by painting it and seeing how much paint is left.

const PAINT: u32 = 0xcccc_cccc;

unsafe extern "C" {
    /// From the linker: the stack grows down from its start towards the end of the statics.
    static mut _stack_end: u32;
    static _stack_start: u32;
}

/// Call it first, before any interrupt is enabled.
pub fn paint() {
    let mut word = &raw mut _stack_end;
    while word.addr() < cortex_m::register::msp::read() as usize {
        // SAFETY: this is RAM below the stack pointer, which nothing else is using.
        unsafe { word.write_volatile(PAINT) };
        word = word.wrapping_add(1);
    }
}

/// The most bytes that the stack has held since [`paint`], interrupts included.
pub fn deepest() -> u32 {
    let mut word = &raw const _stack_end;
    // SAFETY: the search stays in RAM, since it stops at the first word of the live stack.
    while unsafe { word.read_volatile() } == PAINT {
        word = word.wrapping_add(1);
    }
    ((&raw const _stack_start).addr() - word.addr()) as u32
}
