//! A program's points, as certificates number them.

use oa_certificate::format::{Instruction, Point};
use oa_core::program::{Block, Edge, Inst, Origin, Program, Value};

pub fn block_of(point: Point) -> Block {
    Block::from_u32(point.0 as u32)
}

pub fn entry(block: Block) -> Point {
    Point(block.as_u32() as usize, 0)
}

pub fn end(program: &Program, block: Block) -> Point {
    Point(entry(block).0, 2 * program.blocks[block].insts.len() + 1)
}

/// An edge's position among its block's.
pub fn position(program: &Program, edge: Edge) -> usize {
    let siblings = &program.blocks[program.edges[edge].from].outgoing;
    let found = siblings.iter().position(|&own| own == edge);
    found.expect("an edge leaves its block")
}

pub fn edge_end(program: &Program, edge: Edge) -> Point {
    let Point(block, end) = end(program, program.edges[edge].from);
    Point(block, end + 1 + position(program, edge))
}

/// The edge that ends at the point.
pub fn edge_at(program: &Program, point: Point) -> Option<Edge> {
    let position = point.1.checked_sub(end(program, block_of(point)).1 + 1)?;
    Some(program.blocks[block_of(point)].outgoing[position])
}

pub fn instruction(program: &Program, inst: Inst) -> Instruction {
    let block = program.insts[inst].block;
    let insts = &program.blocks[block].insts;
    Instruction(entry(block).0, insts.partition_point(|&own| own < inst))
}

pub fn inst(program: &Program, at: Instruction) -> Inst {
    program.blocks[block_of(before(at))].insts[at.1]
}

pub fn before(Instruction(block, position): Instruction) -> Point {
    Point(block, 2 * position + 1)
}

pub fn after(Instruction(block, position): Instruction) -> Point {
    Point(block, 2 * position + 2)
}

/// The instruction beside the point, and whether the point is before it.
pub fn beside(program: &Program, point: Point) -> Option<(Instruction, bool)> {
    let is_inner = (1..end(program, block_of(point)).1).contains(&point.1);
    is_inner.then(|| (Instruction(point.0, (point.1 - 1) / 2), point.1 % 2 == 1))
}

/// The first point at which a value is there.
pub fn origin(program: &Program, value: Value) -> Point {
    match program.values[value].origin {
        Origin::Def(inst) => after(instruction(program, inst)),
        Origin::Param(block, _) => entry(block),
    }
}
