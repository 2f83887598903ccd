function __twinrun_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -g __twinrun_found (twinrun __complete $words[2..-1] "$typed" 2>/dev/null)
    set -q __twinrun_found[1]
end
complete -c twinrun -n __twinrun_complete -f -a '$__twinrun_found'
