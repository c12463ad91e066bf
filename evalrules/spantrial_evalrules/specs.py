"""What produced an agent's behaviour: its model, prompts, tools and environment, and their fingerprint."""

import hashlib
import json
from datetime import datetime
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator

from spantrial_evalrules.plaintext import SHORT_FINGERPRINT

from .errors import InvalidInput, listing


def _stable_json(value: dict[str, Any]) -> dict[str, Any]:
    """A copy in JSON's own types, so that a stored document hashes as the original did."""
    try:
        copy: dict[str, Any] = json.loads(json.dumps(value, sort_keys=True, allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise ValueError(f"no stable JSON form ({error}); use text, numbers, lists and dicts") from None
    return copy


StableMapping = Annotated[dict[str, Any], AfterValidator(_stable_json)]


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


class _Part(BaseModel):
    # A misspelt field would leave the fingerprint unchanged, and so hide the very change under test.
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, protected_namespaces=(), defer_build=True
    )

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            first = error.errors()[0]
            cause = first["msg"].removeprefix("Value error, ")
            if first["type"] == "extra_forbidden":
                cause = f"no such field; the fields are {listing(type(self).model_fields)}"
            place = ".".join(map(str, (type(self).__name__, *first["loc"])))
            raise InvalidInput(f"{place}: {cause}") from None


class ModelConfig(_Part):
    """The model and its sampling settings.

    Attributes:
        provider: Such as "openai".
        model_id: The model's name.
        model_version: Its snapshot or date.
        temperature: As sent to the model, like the next four.
        top_p: Nucleus sampling.
        top_k: Top-k sampling.
        max_tokens: The limit on its output.
        seed: Its random seed.
        stop_sequences: In any order.
        extra_params: Any other settings, as JSON values.
    """

    provider: str
    model_id: str
    model_version: str | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    max_tokens: int | None = None
    seed: int | None = None
    stop_sequences: list[str] | None = None
    extra_params: StableMapping = Field(default_factory=dict)

    @field_validator("stop_sequences")
    @classmethod
    def _in_order(cls, sequences: list[str] | None) -> list[str] | None:
        return sorted(sequences) if sequences else None


class PromptSpec(_Part):
    """The prompts, as `system_prompt_hash` and `prompt_template_hash`, and your own `prompt_version`."""

    system_prompt_hash: str | None = None
    prompt_template_hash: str | None = None
    prompt_version: str | None = None

    @classmethod
    def from_prompts(
        cls,
        system_prompt: str | None = None,
        prompt_template: str | None = None,
        prompt_version: str | None = None,
    ) -> Self:
        """Keep a hash of `system_prompt` and of `prompt_template`, never the text, with `prompt_version`."""
        return cls(
            system_prompt_hash=_sha256(system_prompt) if system_prompt else None,
            prompt_template_hash=_sha256(prompt_template) if prompt_template else None,
            prompt_version=prompt_version,
        )


class ToolSpec(_Part):
    """A tool: its `name` and `version`, and your own `description_hash` and `schema_hash`."""

    name: str
    version: str | None = None
    description_hash: str | None = None
    schema_hash: str | None = None


class AgentSpec(_Part):
    """The agent: `agent_name` and `agent_version`, and your own `agent_graph_hash` and `config_hash`."""

    agent_name: str
    agent_version: str | None = None
    agent_graph_hash: str | None = None
    config_hash: str | None = None


class EnvironmentSpec(_Part):
    """The code that ran.

    Attributes:
        git_commit: Its commit.
        build_id: Its build or image.
        runner_version: Of whatever ran the agent.
        framework_version: Of the agent framework.
        git_branch: For your own records: not hashed or stored, since runs that behave alike differ in it.
        python_version: Likewise.
    """

    git_commit: str | None = None
    build_id: str | None = None
    runner_version: str | None = None
    framework_version: str | None = None
    git_branch: str | None = Field(default=None, exclude=True)
    python_version: str | None = Field(default=None, exclude=True)


class InfraConfig(_Part):
    """The resources that the agent had. A change here can move results as a change of prompt does.

    Attributes:
        cpu_guaranteed: Cores reserved.
        cpu_hard_limit: Cores at most.
        memory_guaranteed_mb: Memory reserved.
        memory_hard_limit_mb: Memory at most.
        time_budget_seconds: Time for each task.
        concurrency_level: Tasks at a time.
        runtime_platform: Such as "kubernetes".
        sandbox_provider: What isolates the agent's tools.
        harness_version: Of the test harness.
        hostname: For your own records: not hashed or stored.
        container_id: Likewise.
        wall_clock_start_utc: Likewise.
    """

    cpu_guaranteed: float | None = None
    cpu_hard_limit: float | None = None
    memory_guaranteed_mb: int | None = None
    memory_hard_limit_mb: int | None = None
    time_budget_seconds: float | None = None
    concurrency_level: int | None = None
    runtime_platform: str | None = None
    sandbox_provider: str | None = None
    harness_version: str | None = None
    hostname: str | None = Field(default=None, exclude=True)
    container_id: str | None = Field(default=None, exclude=True)
    wall_clock_start_utc: datetime | None = Field(default=None, exclude=True)


class DecisionSpec(_Part):
    """Everything that decides how an agent behaves. Equal specs have equal fingerprints on any machine.

    Attributes:
        model: The model and its settings.
        prompts: Hashes of the prompts.
        tools: In any order.
        agent: The agent's name and structure.
        environment: The code that ran.
        infra: The resources that it had.
        global_seed: The run's random seed.
        extra: Anything else, as JSON values.
    """

    model: ModelConfig | None = None
    prompts: PromptSpec | None = None
    tools: list[ToolSpec] = Field(default_factory=list)
    agent: AgentSpec | None = None
    environment: EnvironmentSpec | None = None
    infra: InfraConfig | None = None
    global_seed: int | None = None
    extra: StableMapping = Field(default_factory=dict)

    @field_validator("tools")
    @classmethod
    def _by_name(cls, tools: list[ToolSpec]) -> list[ToolSpec]:
        return sorted(tools, key=lambda tool: tool.name)

    def document(self) -> dict[str, Any]:
        """What is hashed and stored. `DecisionSpec(**document)` gives the same fingerprint back."""
        return self.model_dump(exclude=None if self.infra else {"infra"})

    @property
    def fingerprint(self) -> str:
        """The SHA-256 of `document()`."""
        return _sha256(json.dumps(self.document(), sort_keys=True))

    @property
    def fingerprint_short(self) -> str:
        """Its first 12 characters, as reports show it."""
        return self.fingerprint[:SHORT_FINGERPRINT]
