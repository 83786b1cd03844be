//! AVR leaves a product in `r0`, which LLVM also uses to reach a slot past offset 62.

use crate::operation::Line;

/// The first and last line of each stretch in which a product waits. No code may be inserted there.
pub fn waiting_products(lines: &[Line]) -> Vec<(usize, Option<usize>)> {
    let (mut stretches, mut start) = (Vec::new(), None);
    for (number, line) in lines.iter().enumerate() {
        let Line::Operation(operation) = line else {
            continue;
        };
        if operation.is_pure() {
            continue;
        }
        stretches.extend(start.map(|own| (own, Some(number))));
        let last = operation.instructions.last();
        start = last.is_some_and(|own| own.flags.are_live).then_some(number);
    }
    stretches.extend(start.map(|own| (own, None)));
    stretches
}
