"""QObjects that execute commands, run background work and signal changes. They import no widget."""
