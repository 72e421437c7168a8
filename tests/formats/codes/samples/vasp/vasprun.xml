<?xml version="1.0" encoding="ISO-8859-1"?>
<modeling>
 <generator>
  <i name="version" type="string">5.4.4  </i>
 </generator>
 <incar>
  <i type="int" name="IVDW">    12</i>
 </incar>
 <parameters>
  <i name="PREC"> accura </i>
  <i name="ENMAX"> 600.00000000 </i>
  <i name="EDIFF"> 0.00000100 </i>
  <i name="ICHARG"> 2 </i>
  <i name="ISPIN"> 1 </i>
  <i name="LREAL"> F </i>
  <i name="LASPH"> T </i>
  <i name="NELM"> 60 </i>
  <i name="NSW"> 9 </i>
  <i name="IBRION"> 2 </i>
  <i name="PSTRESS"> 1.00000000 </i>
  <i name="EDIFFG"> -0.01000000 </i>
  <i name="GGA"> -- </i>
  <i name="LHFCALC"> F </i>
 </parameters>
 <atominfo>
  <atoms>       3 </atoms>
  <array name="atomtypes" >
    <rc><c>   2</c><c>H </c><c>      1.00000000</c><c>      1.00000000</c><c>  PAW_PBE H 15Jun2001     </c></rc>
    <rc><c>   1</c><c>O </c><c>     16.00000000</c><c>      6.00000000</c><c>  PAW_PBE O_h 06Feb2004   </c></rc>
  </array>
 </atominfo>
 <structure name="initialpos" >
  <varray name="basis" >
   <v>       4.00000000       0.00000000       0.00000000 </v>
   <v>       0.00000000       5.00000000       0.00000000 </v>
   <v>       0.00000000       0.00000000       5.00000000 </v>
  </varray>
  <varray name="positions" >
   <v>       0.25000000       0.00000000       0.00000000 </v>
   <v>       0.00000000       0.20000000       0.00000000 </v>
   <v>       0.00000000       0.00000000       0.00000000 </v>
  </varray>
 </structure>
 <calculation>
  <scstep>
  <energy>
   <i name="e_fr_energy">    -14.02000000 </i>
   <i name="e_wo_entrp">    -14.00000000 </i>
   <i name="e_0_energy">    -14.01000000 </i>
  </energy>
  </scstep>
  <scstep>
  <energy>
   <i name="e_fr_energy">    -14.11999960 </i>
   <i name="e_wo_entrp">    -14.09999960 </i>
   <i name="e_0_energy">    -14.10999960 </i>
  </energy>
  </scstep>
  <scstep>
  <energy>
   <i name="e_fr_energy">    -14.12000000 </i>
   <i name="e_wo_entrp">    -14.10000000 </i>
   <i name="e_0_energy">    -14.11000000 </i>
  </energy>
  </scstep>
 <structure>
  <varray name="basis" >
   <v>       4.00000000       0.00000000       0.00000000 </v>
   <v>       0.00000000       5.00000000       0.00000000 </v>
   <v>       0.00000000       0.00000000       5.00000000 </v>
  </varray>
  <varray name="positions" >
   <v>       0.25000000       0.00000000       0.00000000 </v>
   <v>       0.00000000       0.20000000       0.00000000 </v>
   <v>       0.00000000       0.00000000       0.00000000 </v>
  </varray>
 </structure>
  <varray name="forces" >
   <v>       0.50000000       0.00000000       0.00000000 </v>
   <v>       0.00000000       0.00000000       0.00000000 </v>
   <v>      -0.50000000       0.00000000       0.00000000 </v>
  </varray>
  <energy>
   <i name="e_fr_energy">    -14.07758491 </i>
   <i name="e_wo_entrp">    -14.06758491 </i>
   <i name="e_0_energy">    -0.02000000 </i>
  </energy>
 </calculation>
 <calculation>
  <scstep>
  <energy>
   <i name="e_fr_energy">    -14.12000000 </i>
   <i name="e_wo_entrp">    -14.10000000 </i>
   <i name="e_0_energy">    -14.11000000 </i>
  </energy>
  </scstep>
  <scstep>
  <energy>
   <i name="e_fr_energy">    -14.21999960 </i>
   <i name="e_wo_entrp">    -14.19999960 </i>
   <i name="e_0_energy">    -14.20999960 </i>
  </energy>
  </scstep>
  <scstep>
  <energy>
   <i name="e_fr_energy">    -14.22000000 </i>
   <i name="e_wo_entrp">    -14.20000000 </i>
   <i name="e_0_energy">    -14.21000000 </i>
  </energy>
  </scstep>
 <structure>
  <varray name="basis" >
   <v>       4.00000000       0.00000000       0.00000000 </v>
   <v>       0.00000000       5.00000000       0.00000000 </v>
   <v>       0.00000000       0.00000000       5.00000000 </v>
  </varray>
  <varray name="positions" >
   <v>       0.24000000       0.00000000       0.00000000 </v>
   <v>       0.00000000       0.20000000       0.00000000 </v>
   <v>       0.00000000       0.00000000       0.00000000 </v>
  </varray>
 </structure>
  <varray name="forces" >
   <v>       0.00100000       0.00000000       0.00000000 </v>
   <v>       0.00000000       0.00000000       0.00000000 </v>
   <v>      -0.00100000       0.00000000       0.00000000 </v>
  </varray>
  <varray name="stress" >
   <v>      10.00000000       4.00000000       6.00000000 </v>
   <v>       4.00000000      20.00000000       5.00000000 </v>
   <v>       6.00000000       5.00000000      30.00000000 </v>
  </varray>
  <energy>
   <i name="e_fr_energy">    -14.17758491 </i>
   <i name="e_wo_entrp">    -14.16758491 </i>
   <i name="e_0_energy">    -0.02000000 </i>
  </energy>
 </calculation>
</modeling>
