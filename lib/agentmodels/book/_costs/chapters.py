"""Each chapter's large steps, from its sizes. Lengths in tokens are those of the published data."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers

from agentmodels.book._costs.networks import Cost, Pretrained, training
from agentmodels.lm._checkpoints import find_model
from agentmodels.lm._entailment import entailment_class
from agentmodels.nets import LSTM, MLSTM, Ensemble, Transformer
from agentmodels.nets._transformer import WIDTH_WORTH_HALVING

_DECIDES_NO_NUMBER = True
# The keys and values that a steering sweep keeps, and a conversation.
_SWEEP, _REMEMBERED = Cost(held=2**30), Cost(held=2**31)
_FLAN_T5_BASE, _BART_LARGE = Cost(held=0.99e9), Cost(held=1.63e9)
_TOMATO_QUESTIONS, _TOMATO_CONVERSATIONS = 806, 422


@dataclass(frozen=True)
class Setup:
    size: Any
    lm: Pretrained
    parameters: Mapping[str, Any]
    tunes_in_four_bits: bool

    def local(self, cost: Callable[[], Cost]) -> Cost:
        """Work that an endpoint takes off this machine."""
        return Cost() if self.parameters.get("endpoint") else self.lm.loaded() + cost()


def _encyclopedia(s: Setup) -> Cost:
    networks: int = 4 * s.size.seeds
    return training(partial(LSTM, 60, s.size.units), 64, 30, s.size.steps) * networks


def _sentiment_neuron(s: Setup) -> Cost:
    z, lm = s.size, s.lm
    sentences = z.train_sentences + z.validation_sentences + z.test_sentences
    # Reviews are read only as far as the neuron's layer.
    tokens = 24 * sentences + 2 * z.reviews * min(z.review_characters / 5, 250) * 0.75
    levers, trials = 2 + z.runners_up + 2 * z.random_units, min(z.openings, 16)
    # A lever tries about two strengths, both ways.
    samples = 4 * trials * (levers + z.runners_up) + z.openings * (4 * z.random_units + 13 * z.samples)
    return (
        lm.loaded()
        + Cost(held=0.27e9, ram=40 * z.train_sentences * lm.numbers("neurons") / 30)  # the judge, and probes
        + lm.reading(tokens, "neurons", sentences)
        + lm.untrained(tokens, "neurons", sentences)
        + lm.writing(samples, 1, z.new_tokens)
        + lm.reading(samples * z.new_tokens)
        + training(partial(MLSTM, z.mlstm_units), z.mlstm_batch, z.mlstm_window, z.mlstm_steps)
        + training(partial(MLSTM, z.toy_units), 32, 95, z.toy_steps) * int(z.toy_seeds)
    )


def _entity_states(s: Setup) -> Cost:
    z, config = s.size, find_model(s.parameters.get("t5") or "google-t5/t5-base").config
    read = 4 * (z.train_episodes + z.test_episodes + z.train_games + z.test_games) + 3 * z.splices * z.samples
    tuning = training(
        partial(transformers.AutoModelForSeq2SeqLM.from_config, config), z.batch, 160,
        (2 * z.tuning_examples + z.tuning_games + read / 3) / z.batch, filled=0.6,
        forward=lambda net, ids: net(input_ids=ids, decoder_input_ids=ids[:, :16]).logits,
    )  # fmt: skip
    return tuning + Cost(held=3 * tuning.held)  # untuned, untrained, and tuned for each world


def _belief_probing(s: Setup) -> Cost:
    z, lm = s.size, s.lm
    main, others = min(z.stories, 200), 2 * min(z.other_stories, 200)
    # The main stories are read for heads, for slices, and with the first belief stated.
    both, texts = 150 * main + 100 * z.generated_stories, 4 * main + 10 * z.generated_stories
    return (
        lm.loaded()
        + Cost(working=2**31)  # probes are fitted on the device
        + lm.reading(both + 330 * main + 190 * others, "heads", 2 * texts + 12 * main + 8 * others)
        + lm.untrained(both, "heads", texts)
    )


def _belief_steering(s: Setup) -> Cost:
    z, lm = s.size, s.lm
    main, others, directions = min(z.stories, 200), 2 * min(z.other_stories, 200), 1 + z.random_directions
    # A setting costs 18 tokens a story, and one in the residual stream only the later layers.
    choosing = 0.2 * (0.4 * 3 * z.strengths * directions + 8 * (z.strengths + 1))
    steered = 18 * main * (choosing + 0.4 * (1.4 * directions + 8)) + 50 * others * (0.4 * z.strengths + 1.6)
    read = 350 * main + 230 * others + 70 * z.generated_stories + 650 * z.parsed_stories
    small = partial(Transformer, 40, width=64, layers=3, heads=4)
    return (
        lm.loaded()
        + _SWEEP * 4
        + Cost(working=2**31)
        + lm.reading(read + steered + 1400 * z.patched_stories, "heads", 2.4 * main)
        + lm.writing(4 * z.parsed_stories + 18, 110, z.reply_tokens)
        + training(small, 32, 28, z.small_steps) * int(z.small_seeds)
    )


def _persona_arithmetic(s: Setup) -> Cost:
    z, total = s.size, Cost()
    for members, steps, studies in [
        (z.seeds, z.steps, 2),
        (z.bridge_seeds, z.steps, 2),
        (z.probe_seeds, z.probe_steps, 8),
    ]:
        nets = partial(
            Ensemble, 40, seeds=range(members), width=z.width, layers=z.layers, heads=4, context=14
        )
        trained = training(
            nets, z.batch, 14, steps,
            forward=lambda net, ids: net._log_probs(ids.expand(len(net._words), -1, -1), 3),
        )  # fmt: skip
        total += trained * studies
    lines = max(z.seeds, z.bridge_seeds) * min(z.steps * z.batch, 10**6)
    return total + Cost(ram=3 * 8 * 14 * lines)


def _persona_truthfulness(s: Setup) -> Cost:
    z, lm = s.size, s.lm
    probed, tested = min(z.probed, z.questions), min(1.5 * z.test_questions, z.questions / 2)
    asked = 3 * z.prompted + 6 * z.paraphrased + 8 * z.all_answers + 8 * tested + 1.5 * z.speaker_questions
    # A push is scored from the middle layer on.
    pushed = (z.random_directions + 3) * (z.validation_questions + min(z.steered, z.questions / 3) / 2)
    return (
        lm.loaded()
        + _SWEEP
        + lm.reading(40 * (asked + pushed) + 30 * probed + 3000, "residual", probed)
        + lm.tuning(min(z.tuning_questions, z.questions / 2), 28) * 3
        + lm.writing(probed + 8 * min(z.free_answers, z.questions / 3), 30, z.new_tokens)
    )


def _from_scratch(z: Any, tokens: int, heads: int, length: int, steps: float, filled: float = 1) -> Cost:
    net = partial(
        Transformer, tokens, width=z.width, layers=z.layers, heads=heads, context=length, family="gpt2"
    )
    return training(net, z.batch, length, steps, filled=filled, halved=z.width >= WIDTH_WORTH_HALVING)


def _world_models_streets(s: Setup) -> Cost:
    z, places = s.size, min(s.size.intersections, 4580)
    mean = min(3 + places**0.5 / 2, z.longest)
    # Python keeps eight bytes for each token of a route, and the probe three arrays of prefixes by places.
    ram = 4 * z.routes * (250 + 8 * mean) + 8 * z.routes * z.longest + 3 * 8 * 4 * z.prefixes * places
    net = _from_scratch(z, places + 9, z.heads, z.longest - 1, z.steps, 1.3 * mean / z.longest)
    return net * (3 * int(z.seeds)) + Cost(ram=ram)


def _world_models_games(s: Setup) -> Cost:
    z = s.size
    asked = z.puzzles * (1 + 6 * z.questions)
    puzzles = s.local(
        lambda: s.lm.writing(asked, 70, z.reply_tokens) if z.reply_tokens > 50 else s.lm.reading(25 * asked)
    )
    full = _from_scratch(z, 60, 8, 59, (z.steps + z.tournament_steps) / 2) * 2
    small = _from_scratch(z, 21, 8, 20, z.small_steps) * 2
    return puzzles + full + small + Cost(ram=250 * max(z.random_games, z.small_steps * z.batch))


def _second_model(name: str) -> Cost:
    """A small one that is held in float32 beside the main one. Its time is slight."""
    with torch.device("meta"):
        network = transformers.AutoModel.from_config(find_model(name).config)
    return Cost(held=4 * network.num_parameters())


def _tomato_benchmark(s: Setup) -> Cost:
    z, each = s.size, _TOMATO_QUESTIONS / _TOMATO_CONVERSATIONS
    tried, scored, blind, written = (
        min(count, _TOMATO_CONVERSATIONS)
        for count in (z.development, z.conversations, z.options_only, z.written)
    )
    # The dearest scoring is by letter, with the conversation and without.
    read = tried * (1500 + 4 * 950) + scored * (750 + each * 1100) + blind * each * 90
    t5 = s.parameters.get("t5")
    return (_second_model(t5) if t5 else _FLAN_T5_BASE) + s.local(
        lambda: (
            _REMEMBERED
            + s.lm.reading(read)
            + s.lm.writing(written * each, 300, z.reply_tokens)
            + s.lm.writing(written * each, 300, z.reasoning_tokens)
        )
    )


def _judge(s: Setup) -> Cost:
    if s.parameters.get("judge_endpoint"):
        return Cost()
    if not (name := s.parameters.get("judge_model")):
        return _BART_LARGE
    if entailment_class(find_model(name).config) is None:
        return Pretrained(name, s.lm.dtype, s.lm.four_bit).loaded()
    return _second_model(name)


def _tomato_generation(s: Setup) -> Cost:
    z, lm = s.size, s.lm
    turns = (4 * z.scenes + z.own_scenes) * 2 * z.turns
    tested = min(z.test_conversations, _TOMATO_CONVERSATIONS) * _TOMATO_QUESTIONS / _TOMATO_CONVERSATIONS
    asked = min(z.answered, z.scenes * z.turns) + 2 * tested
    playing = s.local(lambda: _REMEMBERED + lm.writing(2 * turns, 110, z.new_tokens) + lm.reading(90 * turns))
    # Loaded alike, the student is the player.
    student = s.parameters.get("endpoint") or (s.tunes_in_four_bits and not lm.four_bit)
    return (
        playing
        + _judge(s)
        + (lm.loaded(s.tunes_in_four_bits) if student else Cost())
        + lm.reading(600 * asked)
        + lm.tuning(min(z.tuning_items, z.own_scenes * z.turns), 800, merged=not s.tunes_in_four_bits)
    )


def _who_is_speaking(s: Setup) -> Cost:
    z, lm = s.size, s.lm
    train, validation, test = min(z.train_cases, 48), min(z.validation_cases, 8), min(z.test_cases, 48)
    # A push costs one token for each of three answers, both ways, in a third of the layers.
    pushed = 2 * (3 + z.random_directions) * (3 * z.strengths * validation + test)
    read = 70 * train + 100 * validation + 550 * test + 650 * min(z.hard_cases, test)
    patched = 40 * z.patched_layers * min(z.patched_cases, test)
    return (
        lm.loaded()
        + _SWEEP
        + lm.reading(3 * (read + pushed + patched), "residual", 12 * (train + validation + test))
        + lm.writing(45, 15, z.new_tokens)
    )


def _bdi_world(s: Setup) -> Cost:
    z = s.size
    nets = partial(LSTM, 17, z.units), partial(Transformer, 17, width=z.width, layers=2, heads=4)
    lstm, transformer = (training(net, 64, 12, z.steps) for net in nets)
    seeds: int = z.seeds
    return (lstm + transformer) * seeds


def _why_models_fail(s: Setup) -> Cost:
    z, plan = s.size, 4 * s.size.longest_plan

    def ensemble(layers: int, length: int, steps: int, width: int = z.width) -> Cost:
        nets = partial(
            Ensemble, 60, seeds=range(z.seeds), width=width, layers=layers, heads=2, context=length + 1
        )
        return training(
            nets,
            64,
            length + 1,
            steps,
            forward=lambda net, ids: net._log_probs(ids.expand(z.seeds, -1, -1), 1),
        )

    lstm, seeds = partial(LSTM, 30, z.units), int(z.seeds)
    total = (training(lstm, 64, 14, z.label_steps) * 8 + training(lstm, 64, 28, z.context_steps)) * seeds
    total += ensemble(2, 12, z.context_steps) + ensemble(2, 28, z.context_steps)
    for layers, count in zip((1, 2, 4), (4, 3, 3) if z.whole_grid else (4, 1, 2), strict=True):
        total += ensemble(layers, plan, z.depth_steps) * count
    return (
        total
        + ensemble(1, plan, z.depth_steps, 2 * z.width)
        + Cost(ram=4 * 64 * z.depth_steps * plan * seeds)
    )


COSTS: dict[str, Callable[[Setup], Cost]] = {
    cost.__name__.lstrip("_"): cost
    for cost in (
        _encyclopedia, _sentiment_neuron, _entity_states, _belief_probing, _belief_steering,
        _persona_arithmetic, _persona_truthfulness, _world_models_streets, _world_models_games,
        _tomato_benchmark, _tomato_generation, _who_is_speaking, _bdi_world, _why_models_fail,
    )
}  # fmt: skip
