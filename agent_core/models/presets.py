"""The common providers that speak Chat Completions, under Agno's names. Each is an address and its key's variable."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar
from urllib.parse import urlsplit

from agent_core.models.agno_arguments import takes_agno_arguments
from agent_core.models.hosted import HostedModel
from agent_core.models.openai_chat import AGNO_BODY_FIELDS, OpenAILike


@takes_agno_arguments(*AGNO_BODY_FIELDS, "top_k", renamed={"host": "base_url", "random_seed": "seed"})
@dataclass(kw_only=True, eq=False, repr=False)
class Preset(OpenAILike):
    """An `OpenAILike` that knows its provider. It reads none of OpenAI's variables."""

    _usual_id: ClassVar[str] = ""

    def __init_subclass__(
        cls, *, at: str = "", key: str = "", id: str = "", provider: str = "", address_variable: str = ""
    ) -> None:
        if at:  # a user's subclass of a row keeps that row
            cls.provider, cls._usual_address, cls._key_variables = provider or cls.__name__, at, (key,)
            cls._usual_id, cls._address_variable = id, address_variable
            cls.__doc__ = f"An `OpenAILike` at `{at}`, with the key in `{key}`."

    def __post_init__(self) -> None:
        if not self.id:
            raise TypeError(f"{type(self).__name__} needs the id of a model.")

    def _base_url(self) -> str:
        address = super()._base_url()
        return _completed(address, self._usual_address) if self._is_self_hosted() else address

    def _default_id(self) -> str:
        return self._usual_id

    def _home(self) -> str:
        return self._usual_address

    def _is_self_hosted(self) -> bool:
        return urlsplit(self._usual_address).hostname == "localhost"

    def _reads_key_variable(self) -> bool:
        return HostedModel._reads_key_variable(self)

    def _lacks_key(self) -> bool:
        return not self._is_self_hosted() and HostedModel._lacks_key(self)


def _completed(given: str, usual: str) -> str:
    """The address with what it lacks of the usual one. `OLLAMA_HOST`, for one, may be only a host's name."""
    url, like = urlsplit(given if "://" in given else f"http://{given}"), urlsplit(usual)
    netloc = url.netloc if url.port or "://" in given else f"{url.netloc}:{like.port}"
    return url._replace(netloc=netloc, path=url.path.rstrip("/") or like.path).geturl()


# fmt: off
class AIMLApi(Preset, at="https://api.aimlapi.com/v1", key="AIMLAPI_API_KEY"): ...
class Cerebras(Preset, at="https://api.cerebras.ai/v1", key="CEREBRAS_API_KEY", id="gpt-oss-120b"): ...
class DashScope(Preset, at="https://dashscope-intl.aliyuncs.com/compatible-mode/v1", key="DASHSCOPE_API_KEY"): ...
class DeepInfra(Preset, at="https://api.deepinfra.com/v1/openai", key="DEEPINFRA_API_KEY"): ...
class DeepSeek(Preset, at="https://api.deepseek.com", key="DEEPSEEK_API_KEY", id="deepseek-flash"): ...
class Fireworks(Preset, at="https://api.fireworks.ai/inference/v1", key="FIREWORKS_API_KEY"): ...
class Groq(Preset, at="https://api.groq.com/openai/v1", key="GROQ_API_KEY", id="openai/gpt-oss-120b"): ...
class HuggingFace(Preset, at="https://router.huggingface.co/v1", key="HF_TOKEN"): ...
class MistralChat(Preset, at="https://api.mistral.ai/v1", key="MISTRAL_API_KEY", id="mistral-large-latest",
                  provider="Mistral"): ...
class Nebius(Preset, at="https://api.tokenfactory.nebius.com/v1", key="NEBIUS_API_KEY"): ...
class Nvidia(Preset, at="https://integrate.api.nvidia.com/v1", key="NVIDIA_API_KEY"): ...
class OpenRouter(Preset, at="https://openrouter.ai/api/v1", key="OPENROUTER_API_KEY"): ...
class Perplexity(Preset, at="https://api.perplexity.ai", key="PERPLEXITY_API_KEY", id="sonar"): ...
class Sambanova(Preset, at="https://api.sambanova.ai/v1", key="SAMBANOVA_API_KEY"): ...
class Together(Preset, at="https://api.together.xyz/v1", key="TOGETHER_API_KEY"): ...
class xAI(Preset, at="https://api.x.ai/v1", key="XAI_API_KEY", id="grok-4.7"): ...

class LlamaCpp(Preset, at="http://localhost:8080/v1", key="LLAMACPP_API_KEY", id="local"): ...
class LMStudio(Preset, at="http://localhost:1234/v1", key="LMSTUDIO_API_KEY"): ...
class Ollama(Preset, at="http://localhost:11434/v1", key="OLLAMA_API_KEY", address_variable="OLLAMA_HOST"): ...
class vLLM(Preset, at="http://localhost:8000/v1", key="VLLM_API_KEY", address_variable="VLLM_BASE_URL"): ...
# fmt: on


PRESETS = tuple(Preset.__subclasses__())
