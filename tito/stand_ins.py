"""The course's answers, standing in for some of a student's."""

from collections.abc import Collection
from dataclasses import replace

from tito.answers import Answers, Block, relabelled
from tito.names import defined_in


def with_stand_ins(answers: Answers, solution: Answers, names: Collection[str]) -> Answers:
    """Each follows the student's cell, whose imports and helpers other answers may still need."""
    stand_ins = [
        (set(defined_in(block.code)), replace(block, cell=0))
        for block in solution.blocks
        if block.exercise in names
    ]
    blocks: list[Block] = []
    for block in answers.blocks:
        defined = set(defined_in(block.code))
        replacing = [x for own, x in stand_ins if x.exercise == block.exercise or own & defined]
        blocks += [block, *replacing]
    return replace(answers, blocks=relabelled(blocks))
