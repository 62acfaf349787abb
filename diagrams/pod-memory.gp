# Plots pod-memory.csv, which 'make bench ARGS=pod' writes when it runs beside Istio.
set terminal svg size 640,360 font "sans-serif,13" background "white"
set datafile separator comma columnheaders
set title "Memory of a sidecar that calls 10 services"
set xlabel "Services in the mesh"
set ylabel "Agent and Envoy, resident (MB)"
set xrange [0:5400]
set yrange [0:*]
set offsets 0, 0, 40, 0
set xtics ("100" 100, "1,000" 1000, "5,000" 5000) nomirror
set ytics 100 nomirror
set border 3
set grid ytics
set key top left reverse Left samplen 2

array SIDES = ["Istio", "Meshpass"]
array COLOURS = ["#d55e00", "#0072b2"]
array LABEL_OFFSETS = [1, -1]

plot for [side = 1:2] "diagrams/pod-memory.csv" using "services":SIDES[side] \
        with linespoints linewidth 2.5 pointtype 7 pointsize 0.7 linecolor rgb COLOURS[side] \
        title SIDES[side], \
    for [side = 1:2] "" using "services":SIDES[side]:(strcol(SIDES[side])) \
        with labels offset 0.5, LABEL_OFFSETS[side] textcolor rgb COLOURS[side] notitle
