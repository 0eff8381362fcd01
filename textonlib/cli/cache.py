"""The command that shows and clears the cache."""

from textonlib.cli.options import Commands, add_command


def manage_cache(action: str) -> None:
    """Show or clear the cache of compiled kernels and features."""
    from textonlib._utils.cache import ENTRY_EXTENSIONS, Cache, get_cache_limit
    from textonlib._utils.paths import get_cache_directory

    cache = Cache(get_cache_directory())
    if action == "clear":
        cache.trim(0)
    print(cache.directory)
    for category in ENTRY_EXTENSIONS:
        sizes = [status.st_size for status in cache.list_entries(category).values()]
        if action == "clear" and sizes:
            raise PermissionError(
                f"{len(sizes)} files in {cache.directory / category} cannot be deleted"
            )
        print(f"{category}: {len(sizes):,} files, {sum(sizes) / 1e6:,.1f} MB")
    print(f"limit: {get_cache_limit() // 10**6:,} MB (TEXTONLIB_CACHE_MB)")


def add_commands(commands: Commands) -> None:
    """Declare the command."""
    parser = add_command(commands, manage_cache, "cache")
    text = "clear deletes textonlib's own entries, and no other file"
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show", help=text)
