"""Choosing what to generate from each human text, and running the routes side by side."""

import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from detectors.corpus.config import AI_ROUTES, MIXED_ROUTES, CorpusConfig, GeneratorConfig
from detectors.corpus.filters import Filters
from detectors.corpus.generators.base import Generator, Reply, Request
from detectors.corpus.generators.journal import Journal
from detectors.corpus.routes import BASE_MODEL_ROUTES, Attempt
from detectors.corpus.rows import Rejected, Row
from detectors.corpus.sentences import cut_near, length
from detectors.errors import InputError


def open_generators(config: CorpusConfig) -> dict[str, list[Generator]]:
    """The generators that can take each route in use. No weights are loaded."""
    generators = [_open(settings) for settings in config.generators.values()]
    able: dict[str, list[Generator]] = {}
    for route in (route for route, rate in config.routes.items() if rate):
        able[route] = [
            generator
            for generator in generators
            if route in generator.config.routes and (generator.chat or route in BASE_MODEL_ROUTES)
        ]
        if not able[route]:
            raise InputError(
                f"No generator takes the route '{route}'. Add a chat model that lists it, or set routes.{route}=0."
            )
    return able


def _open(settings: GeneratorConfig) -> Generator:
    # An endpoint needs no torch, and a local model no client.
    if settings.base_url:
        from detectors.corpus.generators.endpoint import EndpointGenerator

        return EndpointGenerator(settings)
    from detectors.corpus.generators.local import LocalGenerator

    return LocalGenerator(settings)


@dataclass
class Writer:
    config: CorpusConfig
    generators: dict[str, list[Generator]]
    filters: Filters
    journal: Journal

    def write(self, sources: Sequence[Row]) -> list[list[Row]]:
        """For each source, its human row and then the rows made from it, all of about one length."""
        wholes = self._run(sources, AI_ROUTES)
        families = [self._match_lengths([source, *made]) for source, made in zip(sources, wholes, strict=True)]
        mixed = self._run([family[0] for family in families], MIXED_ROUTES)
        return [family + made for family, made in zip(families, mixed, strict=True)]

    def _match_lengths(self, family: list[Row]) -> list[Row]:
        """Cut each text near the length of the shortest: generators seldom write as much as they are asked to."""
        shortest = min(length(row.text) for row in family)
        matched = []
        for row in family:
            text = cut_near(row.text, shortest, row.lang)
            try:
                self.filters.check(text, row.lang)
            except Rejected:
                text = row.text
            if text != row.text:
                self.filters.tally.changed["cut to its partner's length", row.prompt_type or "human"] += 1
            matched.append(replace(row, text=text, spans=((0, len(text)),) if row.spans else ()))
        return matched

    def _plan(self, source: Row, group: Sequence[str]) -> list[Attempt]:
        # Seeded by the topic and not by its place, so that a build with more texts reuses the journal.
        name = f"{self.config.seed} {group} {source.topic_id} {source.text[:40]}"
        dice = random.Random(name)
        rates = [self.config.routes.get(route, 0) for route in group]
        count = int(sum(rates) + dice.random())
        routes = dice.choices(group, rates, k=count) if count else []
        return [
            Attempt(source, route, dice.choice(self.generators[route]), self.config, self.filters, random.Random(seed))
            for route, seed in ((route, f"{name} {number}") for number, route in enumerate(routes))
        ]

    def _run(self, sources: Sequence[Row], group: Sequence[str]) -> list[list[Row]]:
        """Advance every attempt by one step at a time, so that each generator gets a round's requests at once."""
        made: list[list[Row]] = [[] for _ in sources]
        waiting = [
            (rows, attempt, attempt.steps(), list[Request]())
            for rows, source in zip(made, sources, strict=True)
            for attempt in self._plan(source, group)
        ]
        answers: dict[Generator, dict[Request, Reply]] = {}
        while waiting:
            asked, going = defaultdict[Generator, list[Request]](list), []
            for rows, attempt, steps, requests in waiting:
                try:
                    replies = [answers[attempt.generator][request] for request in requests]
                    requests = steps.send(replies) if replies else next(steps)
                except StopIteration as finished:
                    rows.append(finished.value)
                except Rejected as reason:
                    self.filters.tally.removed[str(reason), attempt.route] += 1
                else:
                    asked[attempt.generator] += requests
                    going.append((rows, attempt, steps, requests))
            answers = {generator: self.journal.answer(generator, requests) for generator, requests in asked.items()}
            waiting = going
        return made
