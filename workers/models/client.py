"""Asks the configured model for one reply."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import httpx
from pydantic_core import to_json

from nod.config.schema import KEY_HEADERS, ModelConfig
from nod.config.values import Header
from nod.conversation.turns import Prompt, Reply, Turn
from nod.data import Json
from nod.errors import SetupError
from nod.masking import mask
from nod.network import proxy_for
from workers.models.anthropic import AnthropicMessages
from workers.models.chat import ChatCompletions
from workers.models.dialect import CallIds, Dialect, clean
from workers.models.encoder import Encoder
from workers.models.errors import Interrupted, ModelError, ProviderError, classify
from workers.models.responses import Responses
from workers.models.schemas import with_fitted_tools
from workers.models.transport import stream_into

MAX_REPLY_BYTES = 2 << 20  # as stored, which may hold the text and the arguments twice
MAX_MESSAGE_LENGTH = 700
MIN_SECRET_LENGTH = 8  # local servers are given stand-in keys such as "x"


@dataclass(frozen=True)
class Provider:
    dialect: Dialect
    base_url: str
    key_variable: str


PROVIDERS = {
    "anthropic": Provider(AnthropicMessages(), "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "openai": Provider(ChatCompletions(), "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openai-responses": Provider(Responses(), "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openrouter": Provider(ChatCompletions(), "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
}


def value_of(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def key_in_header(config: ModelConfig) -> str | None:
    """The variable, if a header of the config's own carries the key."""
    return next(
        (each.env for name in KEY_HEADERS if isinstance(each := config.headers.get(name), Header)), None
    )


def key_variable(config: ModelConfig) -> str:
    return config.key_env or key_in_header(config) or PROVIDERS[config.provider].key_variable


def missing_key(config: ModelConfig) -> str | None:
    needed = (*config.secret_variables, *(() if config.base_url else [key_variable(config)]))
    if not (unset := next((name for name in needed if not value_of(name)), None)):
        return None
    otherwise = "" if unset in config.secret_variables else ", or set model.base_url to use a local server"
    return f"{unset} is not set. Put it in the environment or in the .env file beside nod.toml{otherwise}."


def check_keys(models: Sequence[ModelConfig]) -> None:
    if problem := next(filter(None, map(missing_key, models)), None):
        raise SetupError(problem)


class Model:
    """Threads may share one. It never retries: the loop does, so that waiting holds no thread."""

    def __init__(self, config: ModelConfig) -> None:
        self.config = config
        self._provider = PROVIDERS[config.provider]
        base = httpx.URL(config.base_url or self._provider.base_url)
        self._url = base.copy_with(path=base.path.rstrip("/") + self._provider.dialect.path)
        self.id = f"{self._url.netloc.decode()}/{config.name}"  # what a rate limit applies to
        self.fallback = Model(config.fallback) if config.fallback else None
        self._key_variable = key_variable(config)

    def encoder(self) -> Encoder:
        return Encoder(self.config, self._provider.dialect)

    def complete(
        self,
        prompt: Prompt,
        history: Sequence[Turn],
        *,
        max_tokens: int | None = None,
        tools_allowed: bool = True,
        on_text: Callable[[str], None] | None = None,
        stopped: Callable[[], bool] | None = None,
        encoder: Encoder | None = None,
    ) -> Reply:
        """Raises only ModelError or Interrupted.

        `on_text` is called on this thread. `stopped` is polled on a shared thread, so keep it quick.
        """
        try:
            cap = self.config.reply_cap(max_tokens or self.config.max_tokens, sent=0)
            encoder = encoder or self.encoder()
            body = encoder.request(self._body(prompt, cap, tools_allowed), history)
            return self._attempt(body, CallIds(encoder.ids), on_text, stopped)
        except Interrupted:
            raise
        except Exception as cause:
            error = self._explain(cause)
        message = " ".join(mask(clean(str(error))).split())
        for key in map(value_of, (self._key_variable, *self.config.secret_variables)):
            if len(key) >= MIN_SECRET_LENGTH:
                message = message.replace(key, "[key]")
        # Raised out here, so that it does not carry a cause that may quote the key.
        raise replace(error, message=message[:MAX_MESSAGE_LENGTH])

    def _body(self, prompt: Prompt, max_tokens: int, tools_allowed: bool) -> Json:
        dialect = self._provider.dialect
        prompt = with_fitted_tools(prompt, openai_style=not isinstance(dialect, AnthropicMessages))
        body = dialect.body(self.config, prompt, max_tokens)
        if prompt.tools and not tools_allowed:
            body["tool_choice"] = dialect.no_tools  # the tools stay: signatures and the cache cover them
        return body

    def _headers(self) -> dict[str, str]:
        config, key = self.config, value_of(self._key_variable)
        if problem := missing_key(config):
            raise SetupError(problem)
        if not (key.isascii() and key.isprintable()):
            raise SetupError(f"{self._key_variable} holds a character that no key has. Copy it again.")
        own = {
            name: each.strip() if isinstance(each, str) else each.value()
            for name, each in config.headers.items()
        }
        # A host that takes its key in a header of its own is never sent the provider's usual one.
        return (
            self._provider.dialect.headers(key if config.key_env or not key_in_header(config) else "") | own
        )

    def _attempt(
        self,
        body: bytes,
        ids: CallIds,
        on_text: Callable[[str], None] | None,
        stopped: Callable[[], bool] | None,
    ) -> Reply:
        config, dialect = self.config, self._provider.dialect
        reader = dialect.reader()
        stream_into(
            reader,
            self._url,
            self._headers(),
            body,
            total=config.timeout,
            idle=config.idle_timeout,
            on_text=on_text,
            stopped=stopped,
        )
        reply = reader.reply(ids)
        usage = reply.usage.model_copy(update={"model": config.name})
        own_form = reply.raw or reply.stop == "pause"  # Any dialect can rebuild the other replies.
        reply = reply.model_copy(update={"usage": usage, "dialect": reply.dialect if own_form else ""})
        if len(to_json(reply)) > MAX_REPLY_BYTES:
            return Reply(stop="invalid", detail="the reply is too large to keep", usage=reply.usage)
        return reply

    def _explain(self, cause: Exception) -> ModelError:
        server = self._url.netloc.decode()
        match cause:
            case ModelError():
                return cause
            case SetupError():
                return ModelError("permanent", str(cause))
            case ProviderError():
                return classify(cause, self._key_variable)
            case httpx.ConnectError() if "CERTIFICATE_VERIFY_FAILED" in str(cause):
                fix = "Check model.base_url in nod.toml, or add your authority to the system's store or SSL_CERT_FILE."
                return ModelError("permanent", f"The certificate of {server} is not trusted. {fix}")
            case httpx.ProxyError() | httpx.ConnectError() | httpx.ConnectTimeout() if proxy_for(self._url):
                fix = "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY."
                return ModelError("transient", f"Could not reach {server} through the proxy ({cause}). {fix}")
            case httpx.ConnectError() | httpx.ConnectTimeout():
                fix = "Check that it is up, and model.base_url in nod.toml."
                return ModelError("transient", f"Could not reach the model at {server} ({cause}). {fix}")
            case httpx.TimeoutException():
                return ModelError(
                    "transient", "The model was silent for longer than model.idle_timeout allows."
                )
            case httpx.HTTPError():
                return ModelError("transient", f"The connection to the model at {server} broke: {cause}")
        return ModelError("transient", f"Could not get a readable reply: {type(cause).__name__}: {cause}")
