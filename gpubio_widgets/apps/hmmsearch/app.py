"""The profile search app, which joins its sidebar, its state and its tabs."""

from pathlib import Path
from typing import Any

from gpubio import hmmsearch
from gpubio_widgets.apps.hmmsearch.controls import Sidebar, naming_the_controls
from gpubio_widgets.apps.hmmsearch.state import HmmsearchState
from gpubio_widgets.apps.hmmsearch.tabs.domains import HitsTab, ProteinsTab
from gpubio_widgets.apps.hmmsearch.tabs.missing import MissingTab
from gpubio_widgets.apps.hmmsearch.tabs.overview import FunnelTab, ProfilesTab, export_tab
from gpubio_widgets.apps.hmmsearch.tabs.rounds import RoundsTab
from gpubio_widgets.shell import App, Request

EXAMPLE_NEAR_MISS = ("AAA_21", "938293.PRJEB85.HG003686_87")
"""A profile and a target of the example, which the bias filter drops."""


class HmmsearchApp(App):
    """Find protein families with profile HMMs. Without arguments it opens on 12 Pfam families and a bacterial proteome.

    ``program`` names the function of ``gpubio.hmmsearch`` that it opens with: "search" takes the profiles and the
    targets, "scan" the profiles and the sequences, and "jackhmmer" the sequences and the targets. Each input is a path
    or an object, and replaces the example's. ``options`` are the controls' first values, ``client`` and ``checkpoint``
    among them, and are as for those functions.
    """

    _state: HmmsearchState

    def __init__(
        self,
        profiles: Any = None,
        targets: Any = None,
        *,
        sequences: Any = None,
        program: str = "search",
        **options: Any,
    ) -> None:
        state = HmmsearchState()
        super().__init__(state, Path(__file__).with_name("style.css").read_text("utf-8"))
        page = self._page
        sidebar = Sidebar(page, program, options)
        self._sidebar = sidebar
        self._last_profiles: hmmsearch.Profiles | None = None
        sidebar.set_inputs(profiles, targets, sequences)
        self._data_settings.add(sidebar.targets, *sidebar.about_the_targets())
        self._data_settings.add(sidebar.profiles, *sidebar.about_the_profiles())
        self._data_settings.add(sidebar.sequences, *sidebar.about_the_sequences())
        sidebar.pack_button.on_click(self._runner.on_loop(lambda: self._runner.start(self._pack())))
        sidebar.example_button.on_click(self._runner.on_loop(self._load_example))

        profiles_tab = ProfilesTab(page, state)
        self._browsing_tabs = (
            profiles_tab,
            *(kind(page, state) for kind in (FunnelTab, HitsTab, ProteinsTab, RoundsTab)),
        )
        self._missing = MissingTab(page, state)
        self._assemble(
            "Protein families by profile HMM",
            "Which proteins hold a domain of which family, and where?",
            sidebar.widgets(),
            [*self._browsing_tabs, self._missing, export_tab(page, state, profiles_tab)],
        )

    @property
    def result(self) -> hmmsearch.Hits | None:
        """The hits on screen, under the thresholds on screen, or None before the first run."""
        return self._state.result

    def _request(self) -> Request:
        return self._sidebar.request()

    def _reword(self, text: str) -> str:
        return super()._reword(naming_the_controls(text))

    def _load_example(self) -> None:
        self._data_settings.clear_all()
        self._sidebar.set_inputs(None, None, None)

    async def _pack(self) -> None:
        request = self._sidebar.request()
        box = self._sidebar.targets
        content = box.content
        keywords = request.keywords(hmmsearch.pack)
        database = await self._runner.perform(
            "Packing", lambda progress: hmmsearch.pack(content.value, **keywords, progress=progress)
        )
        if box.content is content:
            box.set(database.path)

    def _on_data(self, is_new_data_set: bool) -> None:
        if not is_new_data_set:
            return
        sidebar = self._sidebar
        profiles, were_built, _ = self._state.data
        program = self._state.program
        if program != "jackhmmer" and profiles is not self._last_profiles:
            self._last_profiles = profiles
            sidebar.build.value = were_built
        sidebar.show_database_size(None)
        for tab in self._browsing_tabs:
            tab.forget()
        is_example = program == "search" and sidebar.profiles.content.is_example and sidebar.targets.content.is_example
        self._missing.ask(*(EXAMPLE_NEAR_MISS if is_example else (profiles.hmms[0].name, "")))
        self._page.open(ProfilesTab.title)

    def _on_run(self) -> None:
        if self.result is None:
            self._page.open(FunnelTab.title)

    def _on_result(self, is_first: bool) -> None:
        if self.result is None:
            return
        program = self._state.program
        size = len(self.result.funnel) if program == "scan" else self.result.run.findings["targets"]
        self._sidebar.show_database_size(size)
        if is_first and program != "search":
            self._page.open(HitsTab.title if program == "scan" else RoundsTab.title)
