"""Vertex AI serves more than one API, and each has its own variables for the same hosts."""

from .provider import Provider, Regions


def on_vertex(name: str, base_url_variable: str, region_variable: str, version: str) -> Provider:
    """Without a region there is no URL, because a call to another region's host fails."""
    return Provider(
        name=name,
        url=None,
        hosts=r"([a-z0-9-]+-)?aiplatform(\.\w+\.rep)?\.googleapis\.com",
        base_url_variables=(base_url_variable,),
        key_variable="GOOGLE_CLOUD_ACCESS_TOKEN",
        version_path=version,
        regions=Regions((region_variable,), _url_in),
    )


def _url_in(region: str) -> str:
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"
