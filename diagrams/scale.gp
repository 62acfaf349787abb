# Plots scale.csv, which 'make bench ARGS=scale' writes.
set terminal svg size 960,640 font "sans-serif,12" background "white"
set datafile separator comma columnheaders
set multiplot layout 2,3
set logscale xy
set grid
set key bottom right samplen 1.5

only(mesh, fixed, at, figure) = \
    strcol("mesh") eq mesh && column(fixed) == at ? column(figure) : NaN
set datafile missing NaN

array FIGURES = ["join", "addition", "memory"]
array TITLES = ["Time to configure all proxies (s)", "Time to push a new service (s)", "istiod resident memory (MB)"]
array RANGES = ["0.1:100", "0.02:20", "50:2000"]
array AXES = ["proxies", "services"]
array HELD = [100, 1000]
array TICS = ["100, 300, 1000", "500, 1500, 5000"]
array SPANS = ["85:1200", "425:6000"]

do for [row = 1:2] {
    axis = AXES[row]; fixed = AXES[3 - row]; at = HELD[3 - row]
    set xlabel sprintf("%s, with %d %s", axis, at, fixed)
    eval "set xtics (" . TICS[row] . ")"
    eval "set xrange [" . SPANS[row] . "]"
    do for [panel = 1:3] {
        set title TITLES[panel]
        eval "set yrange [" . RANGES[panel] . "]"
        plot for [mesh in "open scoped"] "diagrams/scale.csv" \
            using axis:(only(mesh, fixed, at, FIGURES[panel])) \
            with linespoints linewidth 2 pointtype 7 pointsize 0.6 title mesh
    }
}
