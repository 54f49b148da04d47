from rockbuild.cli.invocation import Invocation
from rockbuild.cli.options import subcommand
from rockbuild.ui.text import table


@subcommand("list")
def command(invocation: Invocation) -> None:
    """List the release's components and profiles."""
    from rockbuild.model.release import bundled_releases
    from rockbuild.plan.plan import load_project

    project = load_project(invocation.settings)
    release, graph = project.release, project.graph
    profiles = {profile: graph.to_build(members) for profile, members in release.profiles.items()}
    components, rows = {}, [("COMPONENT", "VERSION", "PROFILES", "KIND", "SUMMARY")]
    for name in graph.order:
        recipe, pin = release.components[name].recipe, release.components[name].pin
        member_of = [profile for profile, members in profiles.items() if name in members]
        checkout = project.settings.develop.get(name)
        prebuilt = bool(pin.prebuilt) and name not in project.settings.from_source and not checkout
        kind = "develop" if checkout else "prebuilt" if prebuilt else "per target" if recipe.gpu else "neutral"
        rows.append((name, pin.version or "-", ",".join(member_of) or "-", kind, recipe.summary))
        components[name] = {
            "version": pin.version,
            "summary": recipe.summary,
            "license": recipe.license,
            "profiles": member_of,
            "depends": graph.needs(name),
            "per_target": recipe.gpu is not None,
            "prebuilt": prebuilt,
            "develop": checkout,
        }
    document = {"release": release.name, "version": release.version, "releases": bundled_releases()}
    title = f"{release.name}: {release.files[0].data.get('summary', release.version)}"
    invocation.answer(document | {"components": components}, [title, "", *table(rows)])
