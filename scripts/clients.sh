# Sourced by ./dev: real clients against the server.

clients_home=$(dirname "$python_home")

# uv takes seconds over what pip takes minutes for.
install_client_environment() { # NAME REQUIREMENTS
    place=$clients_home/$1 wanted=$root/tests/clients/$2
    ! cmp -s "$wanted" "$place/requirements.txt" || return 0
    say "Installing $2 in $place"
    uv=$clients_home/uv/bin/uv
    [ -x "$uv" ] || "$python" -m pip install -q --target "$clients_home/uv" uv==0.13.15 >&2
    "$uv" venv -q --clear --python "$python" "$place"
    "$uv" pip install -q --python "$place" -r "$wanted"
    cp "$wanted" "$place/requirements.txt"
}

run_clients() { # [PYTEST ARGUMENTS...]
    install_missing <<'END'
git has git
END
    install_python
    install_client_environment clients requirements.txt
    install_client_environment aider requirements-aider.txt
    cd "$root"
    REPRISE_BUILD=$root/build REPRISE_AIDER=$clients_home/aider/bin/aider \
        "$clients_home/clients/bin/python" -m pytest -q -o testpaths=tests/clients "$@"
}
