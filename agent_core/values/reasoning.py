"""The steps in which a reasoner answers."""

from __future__ import annotations

from enum import StrEnum

from pydantic import Field

from agent_core.values.shape import Shape


class NextAction(StrEnum):
    CONTINUE = "continue"
    VALIDATE = "validate"
    FINAL_ANSWER = "final_answer"
    RESET = "reset"


class ReasoningStep(Shape):
    title: str | None = Field(None, description="A few words that name the step")
    action: str | None = Field(None, description="What you do in this step")
    result: str | None = Field(None, description="What it gave")
    reasoning: str | None = Field(None, description="Why it is needed, and what it assumes")
    confidence: float | None = Field(None, description="From 0 to 1")
    next_action: NextAction | None = Field(None, description="What should follow")

    def __str__(self) -> str:
        parts = {"Action": self.action, "Reasoning": self.reasoning, "Result": self.result}
        heading = [f"## {self.title}"] if self.title else []
        return "\n".join(heading + [f"{label}: {text}" for label, text in parts.items() if text])


class ReasoningSteps(Shape):
    reasoning_steps: list[ReasoningStep]
