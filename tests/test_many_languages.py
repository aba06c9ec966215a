"""Several pairs of languages in one run."""

import random

import pytest

from lrmt import api
from lrmt.jobs.core.reporting import Reporter
from lrmt.jobs.recipes.phases import Phase
from lrmt.jobs.recipes.translation import TranslationRecipe
from lrmt.jobs.recipes.validation import parse_recipe, validated
from lrmt.jobs.training.sampler import BatchSampler, Source
from testbed import toy
from tests.commands import Cli

FRENCH = ["mère", "père", "enfant", "maison", "eau", "repas", "chien", "arbre", "soleil", "lune", "route", "argent"]
IN_FRENCH = dict(zip(toy.TWI, FRENCH, strict=True))
COLUMNS = {"twi_Latn": "twi", "eng_Latn": "english", "fra_Latn": "french"}


def french(twi):
    return " ".join(IN_FRENCH[word] for word in twi.split())


def wide_recipe(folder, has_french=lambda: True, **phase):
    rows = [(twi, english, french(twi) if has_french() else "") for twi, english in toy.pairs(500, seed=3)]
    sheet = toy.write_csv(folder / "sheet.csv", rows, COLUMNS.values())
    recipe = toy.scratch_recipe(sheet, batch_tokens=600)
    recipe["phases"][0] |= {"corpus": "sheet"} | phase
    del recipe["languages"]
    recipe["corpora"] = {"sheet": {"from": str(sheet), "columns": COLUMNS, "holdout": {"dev": 20, "test": 30}}}
    return recipe


def sources(corpus, kind):
    return {source for source, _ in corpus.parts[kind].read()}


def test_a_wide_table_holds_out_the_same_rows_in_every_language(prepared, tmp_path):
    spec = prepared(wide_recipe(tmp_path))
    english, in_french = (spec.corpora(Reporter())[f"sheet-{code}"] for code in ("eng_Latn", "fra_Latn"))
    for kind, rows in (("train", 450), ("dev", 20), ("test", 30)):
        assert sources(english, kind) == sources(in_french, kind)
        assert len(sources(english, kind)) == rows


@pytest.mark.parametrize("filled", [0.8, 0.2])
def test_a_language_with_gaps_trains_on_nothing_that_another_holds_out(prepared, tmp_path, filled):
    generator = random.Random(0)
    corpora = prepared(wide_recipe(tmp_path, lambda: generator.random() < filled)).corpora(Reporter()).values()
    train, dev, test = (set().union(*(sources(each, kind) for each in corpora)) for kind in ("train", "dev", "test"))
    assert not train & (dev | test)
    assert not dev & test
    assert min(each.parts["test"].pairs for each in corpora) >= 15


def test_a_group_stays_on_one_side_in_every_language(prepared, tmp_path):
    recipe = wide_recipe(tmp_path)
    rows = [
        (twi, english if row % 5 else "", french(twi), row // 10)
        for row, (twi, english) in enumerate(toy.pairs(500, 3))
    ]
    toy.write_csv(tmp_path / "sheet.csv", rows, [*COLUMNS.values(), "story"])
    recipe["corpora"]["sheet"]["holdout"]["group"] = "story"
    story_of = {twi: story for twi, *_, story in rows}
    corpora = prepared(recipe).corpora(Reporter()).values()
    train, test = ({story_of[twi] for each in corpora for twi in sources(each, kind)} for kind in ("train", "test"))
    assert test
    assert not train & test


@pytest.mark.parametrize(("temperature", "small_share"), [(1, 0.1), (2, 0.25), (1000, 0.5)])
def test_a_list_is_a_union_and_temperature_evens_it_out(temperature, small_share):
    phase = Phase(name="main", corpus=["small", "large"], epochs=1, batch_size=10, temperature=temperature)
    sampler = BatchSampler([Source(100, 1, None), Source(900, 1, None)], phase, seed=0)
    drawn = [example for step in range(sampler.steps) for example in sampler.update(step)]
    assert len(drawn) == 1000
    assert sum(source == 0 for source, _, _ in drawn) / 1000 == pytest.approx(small_share, abs=0.005)
    assert temperature > 1 or len(set(drawn)) == 1000


def test_directions_can_be_named_and_a_table_shares_its_weight(tmp_path):
    recipe = parse_recipe(
        wide_recipe(tmp_path, corpus={"sheet": 3}, directions=["eng_Latn-twi_Latn", "twi_Latn-fra_Latn"])
    )
    assert [
        (name, [each.name for each in ways], weight) for name, ways, weight in recipe.streams(recipe.phases[0])
    ] == [
        ("sheet-eng_Latn", ["eng_Latn-twi_Latn"], 1.5),
        ("sheet-fra_Latn", ["twi_Latn-fra_Latn"], 1.5),
    ]
    assert parse_recipe(recipe.as_json()) == recipe


@pytest.mark.parametrize(
    ("phase", "corpora", "message"),
    [
        ({"directions": "twi_Latn-eng_Latn"}, {}, "sheet-fra_Latn: no phase trains between twi_Latn and fra_Latn"),
        ({"directions": ["twi_Latn-fre_Latn"]}, {}, "Did you mean 'twi_Latn-fra_Latn'"),
        ({"corpus": ["sheet", "sheet"]}, {}, "listed twice"),
        ({"corpus": {"sheet": 1}, "temperature": 2}, {}, "weights or a temperature"),
        ({}, {"more": {"from": "x.csv"}}, "languages: this key is required"),
        ({}, {"sheet-eng_Latn": {"from": "x.csv"}}, "that name is taken"),
        (
            {},
            {"t": {"from": "x.csv", "role": "test", "languages": {"source": "eng_Latn", "target": "fra_Latn"}}},
            "no phase trains between eng_Latn and fra_Latn",
        ),
    ],
)
def test_a_recipe_whose_languages_do_not_fit_is_refused(tmp_path, phase, corpora, message):
    recipe = wide_recipe(tmp_path, **phase)
    recipe["corpora"] |= corpora
    with pytest.raises(api.InputError, match=message):
        validated(TranslationRecipe, recipe)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    cli = Cli.with_own_home(folder)
    recipe = wide_recipe(folder, steps=260, directions="both", checkpoint_every=130, augment=False)
    return cli, cli.json("submit", cli.save(recipe), "--wait")


@pytest.mark.slow
def test_each_direction_is_learned_and_scored_on_its_own_languages(trained):
    cli, run = trained
    scores = {
        (each["test_set"], each["direction"]): each
        for each in run["results"]
        if (each["model"], each["metric"]) == ("main", "chrf")
    }
    assert set(scores) == {
        (f"sheet-{code}", direction)
        for code in ("eng_Latn", "fra_Latn")
        for direction in (f"twi_Latn-{code}", f"{code}-twi_Latn")
    }
    assert all(each["value"] > 70 > 45 > each["mismatched"] for each in scores.values())
    curves = cli.json("show", run["run"])["metrics"]["main"]
    assert {f"dev_chrf++/{direction}" for _, direction in scores} <= set(curves)


@pytest.mark.slow
def test_translate_is_told_its_languages(trained):
    cli, run = trained

    def translate(text, *options, status=0):
        done = cli.run("translate", run["run"], text, *options, status=status)
        return (done.stderr if status else done.stdout).strip()

    assert translate("dua owia kwan sika") == "tree sun road money"
    assert translate("dua owia kwan sika", "--to", "fr") == "arbre soleil route argent"
    assert translate("arbre soleil route argent", "--from", "fra_Latn") == "dua owia kwan sika"
    assert "--from" in translate("tree", "--to", "twi_Latn", status=2)
    assert "--from" in translate("tree", "--backward", status=2)
    assert "was trained for" in translate("tree", "--from", "eng_Latn", "--to", "fra_Latn", status=2)


@pytest.mark.slow
def test_a_later_test_set_names_its_languages(trained):
    cli, run = trained
    rows = [(french(twi), twi) for twi, _ in toy.pairs(12, seed=77)]
    test = toy.write_csv(cli.folder / "new.csv", rows, ("a", "b"))
    assert "--languages" in cli.run("evaluate", run["run"], "--test", test, status=2).stderr
    scores = cli.json("evaluate", run["run"], "--test", test, "--languages", "fra_Latn,twi_Latn", "--wait")["results"]
    chrf = {each["direction"]: each["value"] for each in scores if (each["model"], each["metric"]) == ("main", "chrf")}
    assert set(chrf) == {"twi_Latn-fra_Latn", "fra_Latn-twi_Latn"}
    assert min(chrf.values()) > 70
